package activemq

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// lockAsBroker takes a lock that belongs to the open file, and so conflicts with
// this process's own as another process's would.
func lockAsBroker(t *testing.T, dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	must(t, err)
	return file, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1})
}

func TestASourceThatABrokerHoldsIsRefused(t *testing.T) {
	dir := fixture(t, "openwire11")
	for _, held := range []string{"kahadb", "peer/scheduler"} {
		file, err := lockAsBroker(t, filepath.Join(dir, held))
		must(t, err)
		if _, err := Open(t.Context(), Options{Dir: dir}); !errors.Is(err, ErrHeld) {
			t.Errorf("with %s locked, got %v", held, err)
		}
		must(t, file.Close())
	}
}

func TestNoBrokerStartsDuringAnImport(t *testing.T) {
	dir := filepath.Join(fixture(t, "openwire11"), "kahadb")
	source, err := Open(t.Context(), Options{Dir: dir})
	must(t, err)
	file, err := lockAsBroker(t, dir)
	if err == nil {
		t.Error("a broker got the lock")
	}
	must(t, errors.Join(source.Close(), file.Close()))
}
