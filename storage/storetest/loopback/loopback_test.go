package loopback

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"testing"
)

func listen(t *testing.T, addr string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestAnAddressIsFreeWhileProcessesStart(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				_ = exec.Command(os.DevNull).Run() // it forks, and then fails to run
			}
		})
	}
	for range 500 {
		_ = listen(t, FreeAddr(t)).Close()
	}
}

func TestAnAddressIsNotGivenTwice(t *testing.T) {
	if addr := FreeAddr(t); claim(t, netip.MustParseAddrPort(addr)) == nil {
		t.Errorf("%s was claimed again", addr)
	}
}

func TestAnAddressThatIsListenedOnIsNotGiven(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	defer func() { _ = listener.Close() }()
	if claim(t, netip.MustParseAddrPort(listener.Addr().String())) == nil {
		t.Errorf("%s was claimed", listener.Addr())
	}
}
