package interop

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestExplainNamesAStoreThatCannotWrite(t *testing.T) {
	o := startOperator(t, "")
	client := harness.ConnectStomp(t, o.broker.STOMP)
	client.Subscribe("/queue/q")

	// With its limit on the size of files at one byte, each of the broker's writes fails.
	var usual unix.Rlimit
	harness.Must(t, unix.Prlimit(o.broker.PID(), unix.RLIMIT_FSIZE, nil, &usual))
	harness.Must(t, unix.Prlimit(o.broker.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: usual.Max}, nil))
	client.Write("SEND", "patient", "destination:/queue/q", "persistent:true")
	o.explains("q", "store-failing", "file too large")
	o.says("NOT READY", "status")
	if _, metrics := o.broker.Get("/metrics"); !strings.Contains(metrics, "\nferry_ready 0\n") {
		t.Error("the metrics say that the broker is ready")
	}

	harness.Must(t, unix.Prlimit(o.broker.PID(), unix.RLIMIT_FSIZE, &usual, nil))
	client.Expect("patient")
	o.explains("q", "")
}
