package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/journal"
)

// checkDataFolder keeps a new, empty store from being started beside another
// one's messages. Each store looks into its own folder, but not into the data folder around it.
func checkDataFolder(cfg *config.Config, log zerolog.Logger) error {
	own := string(cfg.Store.Directory)
	if _, chosen := cfg.Origin("store.directory"); chosen || own == "" || hasFiles(own) {
		return nil
	}
	var found error
	if _, err := os.Stat(filepath.Join(cfg.Data, "ferry.store")); err == nil {
		found = fmt.Errorf("%s is a store's own folder; the data folder is the one around it, or else set store.directory", cfg.Data)
	}
	if path := journal.FindActiveMQ(cfg.Data); path != "" {
		found = &storage.ActiveMQDataError{Path: path}
	}
	for _, kind := range storeKinds() {
		if found == nil && hasFiles(filepath.Join(cfg.Data, kind)) {
			found = &storage.KindError{Dir: cfg.Data, Found: kind, Want: cfg.Store.Kind}
		}
	}
	if found != nil && cfg.Store.Kind == config.JDBC && cfg.Store.DSN != "" {
		// This store has no folder of its own, so it may well be in use already.
		log.Warn().Err(found).Msg("the data folder holds messages that this store does not deliver")
		return nil
	}
	return found
}

// checkScratch finds out at start, not at the first spill, that a folder cannot
// be written to. The store may be elsewhere, and so not have tried.
func checkScratch(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func hasFiles(dir string) bool {
	entries, _ := os.ReadDir(dir) // the store reports a folder that cannot be read
	return len(entries) > 0
}

// explainStore adds, to the refusal of ActiveMQ's data, how to bring it over.
func explainStore(cfg *config.Config, err error) error {
	command := func(source string) string {
		words := []string{"ferry import", shellWord(source)}
		if cfg.File != "" {
			words = append(words, "--config", shellWord(cfg.File))
		}
		if at, given := cfg.Origin("store.kind"); given && at.File == "" {
			words = append(words, "--store", cfg.Store.Kind)
		}
		if at, given := cfg.Origin("store.dsn"); given && at.File == "" && usesDatabase(cfg.Store) {
			words = append(words, "--dsn", shellWord(databaseOptions(cfg.Store).Describe()))
		}
		return strings.Join(words, " ")
	}
	dataFlag := ""
	if at, given := cfg.Origin("data"); given && at.File == "" {
		dataFlag = " --data " + shellWord(cfg.Data)
	}
	if data, ok := errors.AsType[*storage.ActiveMQDataError](err); ok {
		if at, chosen := cfg.Origin("store.directory"); chosen {
			return fmt.Errorf("%w: change %s to a new folder such as %s, then run `%s`",
				err, at, filepath.Clean(string(cfg.Store.Directory))+"-ferry", command(data.Path)+dataFlag)
		}
		fresh := shellWord(filepath.Clean(cfg.Data) + "-ferry")
		return fmt.Errorf("%w: run `%s --data %s`, then serve with --data %[3]s", err, command(data.Path), fresh)
	}
	if _, ok := errors.AsType[*jdbc.ActiveMQTablesError](err); ok {
		setting := "set FERRY_STORE_TABLE_PREFIX=ferry_ (store.tablePrefix in YAML)"
		return fmt.Errorf("%w; that is, %s and run `%s`, adding the password to each URL",
			err, setting, command(databaseOptions(cfg.Store).Describe())+dataFlag)
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text, where it needs that, for a command that may be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
