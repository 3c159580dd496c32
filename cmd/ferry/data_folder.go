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
	"github.com/ferrymq/ferry/protocol/activemq"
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
	dataFlag := ""
	if at, given := cfg.Origin("data"); given && at.File == "" {
		dataFlag = " --data " + shellWord(cfg.Data)
	}
	if data, ok := errors.AsType[*storage.ActiveMQDataError](err); ok {
		store := activemq.WholeStore(data.Path)
		command := importCommand(cfg, store, cfg.Data, filepath.Join(store, ".."))
		if at, chosen := cfg.Origin("store.directory"); chosen {
			return fmt.Errorf("%w: change %s to a new folder such as %s, then run `%s`",
				err, at, folderBeside(string(cfg.Store.Directory)), command+dataFlag)
		}
		return fmt.Errorf("%w: run `%s --data %s`, then serve with --data %[3]s", err, command, shellWord(folderBeside(cfg.Data)))
	}
	if _, ok := errors.AsType[*jdbc.ActiveMQTablesError](err); ok {
		command, prefix := importCommand(cfg, databaseOptions(cfg.Store).Describe(), cfg.Data), cfg.Store.TablePrefix
		if prefix != "" {
			command += " --table-prefix " + shellWord(prefix)
		}
		return fmt.Errorf("%w; that is, set FERRY_STORE_TABLE_PREFIX=%sferry_ (store.tablePrefix in YAML) and run `%s`, "+
			"adding the password and any options to each URL", err, prefix, command+dataFlag)
	}
	return err
}

// importCommand lacks only --data. It takes the delayed messages from the first of some folders that has them.
func importCommand(cfg *config.Config, source string, dataDirs ...string) string {
	words := []string{"ferry import", shellWord(source)}
	for _, dir := range dataDirs {
		if scheduler := activemq.FindScheduler(dir, cfg.Name); scheduler != "" {
			words = append(words, "--scheduler", shellWord(scheduler))
			break
		}
	}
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

// folderBeside names a new folder that is not inside dir, even if that is ".".
func folderBeside(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return dir + "-ferry"
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text, where it needs that, for a command that may be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
