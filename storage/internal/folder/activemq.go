package folder

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	kahaLogMagic   = "\x00\x00\x00\x1c\x02WRITE BATCH"
	kahaIndexMagic = "org.apache.activemq.store.kahadb"
	kahaPageBytes  = 4096
)

// FindActiveMQ returns the folder that holds an ActiveMQ store, or "". Below dir
// it looks where ActiveMQ puts one: kahadb, the folders of mKahaDB inside that,
// and <broker>/KahaDB, with their LevelDB and scheduler counterparts.
func FindActiveMQ(dir string, below bool) string {
	if holdsActiveMQ(dir) {
		return dir
	}
	if !below {
		return ""
	}
	var found []string
	for _, child := range subfolders(dir) {
		if holdsActiveMQ(child) {
			found = append(found, child)
		}
		for _, grandchild := range subfolders(child) {
			if (hasUsualName(child) || hasUsualName(grandchild)) && holdsActiveMQ(grandchild) {
				found = append(found, grandchild)
			}
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.MinFunc(found, func(a, b string) int { return rank(a) - rank(b) })
}

// rank puts the main store before a copy of it, and that before the scheduler's journal.
func rank(dir string) int {
	switch {
	case filepath.Base(dir) == "scheduler":
		return 2
	case hasUsualName(dir) || hasUsualName(filepath.Dir(dir)):
		return 0
	default:
		return 1
	}
}

func hasUsualName(dir string) bool {
	return slices.Contains([]string{"kahadb", "mkahadb", "leveldb", "scheduler"}, strings.ToLower(filepath.Base(dir)))
}

// subfolders leaves out what cannot be listed, such as lost+found.
func subfolders(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			paths = append(paths, path)
		}
	}
	return paths
}

func holdsActiveMQ(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		name := entry.Name()
		path := filepath.Join(dir, name)
		switch {
		case name == "kr-store", name == "dirty.index": // the AMQ and LevelDB stores
			return entry.IsDir()
		case name == "db.data", name == "scheduleDB.data":
			return bytes.Contains(readPrefix(path, kahaPageBytes), []byte(kahaIndexMagic))
		case strings.HasPrefix(name, "db-") && strings.HasSuffix(name, ".log"):
			return string(readPrefix(path, int64(len(kahaLogMagic)))) == kahaLogMagic
		}
		return false
	})
}
