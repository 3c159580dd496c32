package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/protocol/activemq"
	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
)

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
