package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

// storeFiles returns the paths of the log's segments and of the index's files.
func storeFiles(fs vfs.FS, dir string) (segments, index []string) {
	names, _ := fs.List(dir)
	for _, name := range names {
		switch path := dir + "/" + name; {
		case strings.HasSuffix(name, ".log"):
			segments = append(segments, path)
		case name == "index.snapshot", name == "db.data", name == "db.redo":
			index = append(index, path)
		}
	}
	names, _ = fs.List(dir + "/index")
	for _, name := range names {
		index = append(index, dir+"/index/"+name)
	}
	return segments, index
}

func removeIndex(fs vfs.FS, dir string) (err error) {
	_, index := storeFiles(fs, dir)
	for _, path := range index {
		err = errors.Join(err, fs.Remove(path))
	}
	return err
}

// spoil changes the byte that is shift bytes from the start of some text in the log, and returns where.
func (r *rig) spoil(text string, shift int) (path string, offset int64) {
	r.Helper()
	segments, _ := storeFiles(r.fs(), r.dir)
	for _, path := range segments {
		data, err := vfs.ReadFile(r.fs(), path)
		must(r, err)
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			f, err := r.fs().Edit(path)
			must(r, err)
			_, err = f.WriteAt([]byte{^data[at+shift]}, int64(at+shift))
			must(r, errors.Join(err, f.Close()))
			return path, int64(at + shift)
		}
	}
	r.Fatalf("%q is not in the log", text)
	return "", 0
}

// spoilIndex overwrites the middle of each of the index's files that has pages in it.
func (r *rig) spoilIndex() {
	_, index := storeFiles(r.fs(), r.dir)
	for _, path := range index {
		data, err := os.ReadFile(path)
		if must(r, err); len(data) < 20<<10 {
			continue
		}
		file, err := r.fs().Edit(path)
		must(r, err)
		_, err = file.WriteAt(make([]byte, 8<<10), 10<<10)
		must(r, errors.Join(err, file.Close()))
	}
}

// wantDamage requires an error that names a file, an offset up to spoiled, and the remedy.
func (r *rig) wantDamage(err error, path string, spoiled int64) {
	r.Helper()
	damage, ok := errors.AsType[*journal.DamageError](err)
	if !ok || damage.Offset > spoiled || !strings.Contains(err.Error(), fmt.Sprintf("%s is damaged at offset %d", path, damage.Offset)) ||
		!strings.Contains(err.Error(), "ferry store repair") {
		r.Fatalf("got %v, want damage in %s at or before %d", err, path, spoiled)
	}
}
