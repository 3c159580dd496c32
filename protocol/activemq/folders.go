package activemq

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// searchDepth reaches <install>/data/<broker>/scheduler and <data>/<broker>/mKahaDB/<filter>.
const searchDepth = 3

// folders is where a source's journals are.
type folders struct {
	// stores is one KahaDB, or the several of one mKahaDB.
	stores    []string
	scheduler string
}

func (f folders) journals() []string {
	if f.scheduler == "" {
		return f.stores
	}
	return append(slices.Clip(f.stores), f.scheduler)
}

// locked lists the folders that a broker would lock. mKahaDB locks only the one above its stores.
func (f folders) locked() []string {
	dirs := slices.Clone(f.journals())
	if len(f.stores) > 0 && isInMultiStore(f.stores[0]) {
		dirs = append(dirs, WholeStore(f.stores[0]))
	}
	return dirs
}

// likelyScheduler looks beside a store that was named alone. What it finds may
// be another broker's, so it is only ever suggested.
func (f folders) likelyScheduler() string {
	var found string
	if len(f.stores) > 0 {
		found = FindScheduler(filepath.Join(WholeStore(f.stores[0]), ".."), "")
	}
	return cmp.Or(found, "<data>/<broker>/scheduler")
}

// WholeStore returns the mKahaDB folder of which a journal is one part, or else the journal's own.
func WholeStore(journal string) string {
	if parent := filepath.Join(journal, ".."); isFolder(filepath.Join(parent, "txStore")) {
		return parent
	}
	return journal
}

// FindScheduler returns the scheduler's store in a data folder: the named broker's,
// or else the only one. It returns "" if there is neither.
func FindScheduler(dataDir, brokerName string) string {
	var s search
	_ = s.walk(dataDir, searchDepth-2) // what cannot be read cannot be imported
	own := filepath.Join(dataDir, brokerName, "scheduler")
	switch {
	case slices.Contains(s.schedulers, own):
		return own
	case len(s.schedulers) == 1:
		return s.schedulers[0]
	}
	return ""
}

// findFolders searches dir, which is "" for a database.
func findFolders(dir, schedulerDir string) (folders, error) {
	var inDir, inSchedulerDir search
	if schedulerDir != "" {
		if err := inSchedulerDir.walk(schedulerDir, 0); err != nil {
			return folders{}, err
		}
		if len(inSchedulerDir.schedulers) == 0 {
			return folders{}, fmt.Errorf("%s holds no store of ActiveMQ's scheduler (db-N.log files and scheduleDB.data)", schedulerDir)
		}
	}
	if dir != "" {
		if err := inDir.walk(dir, 0); err != nil {
			return folders{}, err
		}
		if err := inDir.check(dir); err != nil {
			return folders{}, err
		}
	}
	found, schedulers := folders{stores: inDir.stores}, inDir.schedulers
	if schedulerDir != "" {
		schedulers = inSchedulerDir.schedulers
	}
	if len(schedulers) > 1 {
		return folders{}, fmt.Errorf("there are several scheduler stores (%s): name one with --scheduler", strings.Join(schedulers, ", "))
	}
	found.scheduler = cmp.Or(schedulers...)
	return found, nil
}

type search struct {
	stores, schedulers []string
	// older is a store of a kind that ActiveMQ has dropped.
	older string
}

func (s *search) check(dir string) error {
	switch {
	case len(s.stores) == 0 && s.older != "":
		return fmt.Errorf("%s is an AMQ or LevelDB store, which cannot be imported: run ActiveMQ on it and drain it through a bridge", s.older)
	case len(s.stores)+len(s.schedulers) == 0:
		return fmt.Errorf("%s holds no KahaDB store of ActiveMQ's (db-N.log files)", dir)
	}
	// A second store is another broker's or a backup, with messages long since consumed.
	for _, store := range s.stores {
		if len(s.stores) > 1 && (!isInMultiStore(store) || filepath.Dir(store) != filepath.Dir(s.stores[0])) {
			return fmt.Errorf("%s holds several KahaDB stores (%s): name one", dir, strings.Join(s.stores, ", "))
		}
	}
	return nil
}

func (s *search) walk(dir string, depth int) error {
	entries, err := os.ReadDir(dir)
	if depth > 0 && errors.Is(err, fs.ErrPermission) && filepath.Base(dir) == "lost+found" {
		return nil
	}
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	if has("kr-store") || has("dirty.index") {
		s.older = dir
	}
	// Temporary storage, archived logs and mKahaDB's transactions are journals too,
	// so one without an index counts only if it was named or stands where a store does.
	name := strings.ToLower(filepath.Base(dir))
	switch {
	case !isJournal(dir, entries) || has("tmpDB.data"):
	case has("scheduleDB.data") || name == "scheduler":
		s.schedulers = append(s.schedulers, dir)
		return nil
	case has("db.data") || depth == 0 || name == "kahadb" || isInMultiStore(dir):
		s.stores = append(s.stores, dir)
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if depth < searchDepth && isFolder(path) {
			if err := s.walk(path, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isInMultiStore(dir string) bool {
	return filepath.Base(dir) != "txStore" && WholeStore(dir) != dir
}

// isJournal tells ActiveMQ's files from ferry's, which may have the same names.
func isJournal(dir string, entries []fs.DirEntry) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		_, isLog := logNumber(entry.Name())
		if !isLog && entry.Name() != "db.data" && entry.Name() != "scheduleDB.data" {
			return false
		}
		head, err := readHead(filepath.Join(dir, entry.Name()))
		// A file that cannot be read is reported when it is needed.
		return err != nil || strings.HasPrefix(head, batchMagic) || strings.Contains(head, pageFileMagic)
	})
}

func readHead(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	head, err := io.ReadAll(io.LimitReader(file, pageFileHeadBytes))
	return string(head), errors.Join(err, file.Close())
}

// lockFolder takes a shared lock on the file that a broker locks exclusively. A
// broker that stopped cleanly has deleted it.
func lockFolder(dir string) (release func() error, err error) {
	path := filepath.Join(dir, "lock")
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return func() error { return nil }, nil
	}
	if err != nil {
		return nil, err
	}
	switch held, err := lockShared(file); {
	case err != nil:
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	case held:
		return nil, errors.Join(fmt.Errorf("a running broker has locked %s: %w", path, ErrHeld), file.Close())
	}
	return file.Close, nil
}
