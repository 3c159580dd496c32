package activemq

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSourceIsOnlyRead(t *testing.T) {
	dir := fixture(t, "openwire11")
	list := func() (files []string) {
		must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			files = append(files, path+info.ModTime().String())
			return err
		}))
		return files
	}
	before := list()
	mustImport(t, Options{Dir: dir}, newStore(t))
	if after := list(); !slices.Equal(before, after) {
		t.Errorf("the files were %q and are %q", before, after)
	}
}

func TestFindingTheFolders(t *testing.T) {
	dir := fixture(t, "openwire11")
	kahadb, scheduler := filepath.Join(dir, "kahadb"), filepath.Join(dir, "peer", "scheduler")
	for _, decoy := range []string{"data-archive", "peer/tmp_storage"} {
		writeLog(t, filepath.Join(dir, decoy), 1, add("decoy", 1))
	}
	for name, c := range map[string]struct {
		options Options
		want    []string
	}{
		"the data folder":       {Options{Dir: dir}, []string{kahadb, scheduler}},
		"KahaDB alone":          {Options{Dir: kahadb}, []string{kahadb}},
		"KahaDB and scheduler":  {Options{Dir: kahadb, SchedulerDir: scheduler}, []string{kahadb, scheduler}},
		"above the scheduler":   {Options{Dir: kahadb, SchedulerDir: dir}, []string{kahadb, scheduler}},
		"the scheduler's alone": {Options{Dir: scheduler}, []string{scheduler}},
	} {
		report := mustImport(t, c.options, newStore(t))
		if !slices.Equal(report.Sources, c.want) || slices.Contains(c.want, scheduler) != (len(report.Notes) == 0) {
			t.Errorf("%s: read %q with the notes %q, want %q", name, report.Sources, report.Notes, c.want)
		}
	}

	if notes := mustImport(t, Options{Dir: kahadb}, newStore(t)).Notes; !strings.HasSuffix(notes[0], "--scheduler "+scheduler) {
		t.Errorf("the notes are %q", notes)
	}

	_, err := Open(t.Context(), Options{Dir: kahadb, SchedulerDir: kahadb})
	wantError(t, err, "holds no store of ActiveMQ's scheduler")
	must(t, os.CopyFS(kahadb+".bak", os.DirFS(kahadb)))
	_, err = Open(t.Context(), Options{Dir: dir})
	wantError(t, err, "several KahaDB stores", "kahadb.bak")
}

func TestFoldersThatAreNotKahaDB(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "db-1.log"), []byte("another program's"), 0o600))
	_, err := Open(t.Context(), Options{Dir: dir})
	wantError(t, err, "holds no KahaDB store")
	must(t, os.Mkdir(filepath.Join(dir, "kr-store"), 0o700))
	_, err = Open(t.Context(), Options{Dir: dir})
	wantError(t, err, "AMQ or LevelDB store")
	_, err = Open(t.Context(), Options{Dir: filepath.Join(dir, "absent")})
	wantError(t, err, "absent")
}

func TestEachStoreOfAMultiKahaDBIsRead(t *testing.T) {
	dir, store := t.TempDir(), newStore(t)
	writeLog(t, filepath.Join(dir, "queue#3a#2f#2fa"), 1, add("a", 1))
	writeLog(t, filepath.Join(dir, "queue#3a#2f#2fb"), 1, add("b", 2))
	writeLog(t, filepath.Join(dir, "txStore"), 1, record(0))
	mustImport(t, Options{Dir: dir}, store)
	wantBodies(t, contentsOf(t, store), "a", "1")
	wantBodies(t, contentsOf(t, store), "b", "2")
}
