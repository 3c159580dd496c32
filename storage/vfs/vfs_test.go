package vfs

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMemBehavesLikeOS(t *testing.T) {
	for name, files := range map[string]FS{"os": OS{}, "mem": NewMem()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new")
			a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
			must(t, files.MkdirAll(dir))
			must(t, WriteFile(files, a, []byte("hello")))
			must(t, WriteFile(files, b, []byte("replaced")))
			must(t, files.Rename(a, b))
			f, err := files.Edit(b)
			must(t, err)
			_, err = f.WriteAt([]byte("J"), 0)
			must(t, errors.Join(err, f.Allocate(7), f.Allocate(2), f.Sync(), f.Close(), files.SyncDir(dir)))
			if data, err := ReadFile(files, b); err != nil || string(data) != "Jello\x00\x00" {
				t.Errorf("read %q, %v", data, err)
			}
			if names, err := files.List(dir); err != nil || !slices.Equal(names, []string{"b"}) {
				t.Errorf("listed %q, %v", names, err)
			}
			must(t, files.Remove(b))
			if _, err := files.Open(b); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("opening a removed file: %v", err)
			}
		})
	}
}

// outcomes returns what many crashes leave of a file.
func outcomes(m *Mem, path string) map[string]bool {
	seen, random := map[string]bool{}, rand.New(rand.NewPCG(1, 2))
	for range 200 {
		data, err := ReadFile(m.Crash(random, 0.5), path)
		if err != nil {
			data = []byte("missing")
		}
		seen[string(data)] = true
	}
	return seen
}

func TestCrashKeepsOnlyWhatWasSynced(t *testing.T) {
	m := NewMem()
	before, after := strings.Repeat("a", sectorBytes), strings.Repeat("b", sectorBytes)
	must(t, WriteFile(m, "d/f", []byte(before+before)))
	if seen := outcomes(m, "d/f"); len(seen) != 2 || !seen["missing"] {
		t.Errorf("before the folder is synced: %v", seen)
	}
	must(t, m.SyncDir("d"))
	f, err := m.Edit("d/f")
	must(t, err)
	_, err = f.WriteAt([]byte(after+after), 0)
	must(t, err)
	if seen := outcomes(m.Kill(), "d/f"); len(seen) != 4 || !seen[before+after] {
		t.Errorf("before the file is synced: %v", seen)
	}
	must(t, f.Sync())
	if seen := outcomes(m, "d/f"); len(seen) != 1 || !seen[after+after] {
		t.Errorf("after both: %v", seen)
	}
}

func TestSyncAfterAFailedOneSavesNothing(t *testing.T) {
	m := NewMem()
	f, err := m.Create("d/f")
	must(t, errors.Join(err, m.SyncDir("d")))
	_, err = f.WriteAt([]byte("x"), 0)
	must(t, err)
	m.FailNth("sync", 1, syscall.EIO)
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want EIO", err)
	}
	must(t, f.Sync())
	if seen := outcomes(m, "d/f"); seen["x"] {
		t.Errorf("the write survived: %v", seen)
	}
}

func TestCapacity(t *testing.T) {
	m := NewMem()
	m.SetCapacity(10)
	data := bytes.Repeat([]byte("x"), 6)
	must(t, WriteFile(m, "a", data))
	if err := WriteFile(m, "b", data); !IsFull(err) {
		t.Fatalf("got %v, want ENOSPC", err)
	}
	must(t, m.Remove("a"))
	must(t, WriteFile(m, "b", data))
}
