package interop

import (
	"net/http"
	"strconv"
	"syscall"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestSecondBrokerOnAFolderWaitsAsStandby(t *testing.T) {
	t.Parallel()
	master := harness.Start(t, harness.Options{})
	harness.ConnectAMQP(t, master.AMQP, nil).Send("orders", "before")

	// It has the master's ports for clients, which it must leave alone while it waits.
	standby := harness.New(t, harness.Options{Data: master.Data, Args: []string{"--stomp", master.STOMP, "--amqp", master.AMQP}})
	standby.Launch()
	standby.WaitLog(strconv.Itoa(master.PID()))
	harness.Eventually(t, "the standby's HTTP port", func() bool { return harness.Listening(standby.HTTP) })
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if status, body := standby.Get(path); status != want {
			t.Errorf("%s gave %d %s", path, status, body)
		}
	}
	harness.ConnectAMQP(t, master.AMQP, nil).Send("orders", "meanwhile")

	master.Kill()
	standby.WaitReady()
	expectQueueHolds(t, harness.ConnectStomp(t, master.STOMP), "/queue/orders", "before", "meanwhile")
}

func TestStandbyStopsCleanly(t *testing.T) {
	t.Parallel()
	master := harness.Start(t, harness.Options{})
	standby := harness.New(t, harness.Options{Data: master.Data, Args: []string{"--http", master.HTTP}})
	standby.Launch()
	standby.WaitLog(strconv.Itoa(master.PID()))
	standby.Stop()
	harness.ConnectAMQP(t, master.AMQP, nil).Send("orders", "still served")
}

func TestStandbyTakesOverWithWhatItReloaded(t *testing.T) {
	t.Parallel()
	master := harness.Start(t, harness.Options{})
	// The standby shares the master's ports, as one started by the same command does.
	standby := harness.New(t, harness.Options{
		Config: "log: info", Data: master.Data, Args: []string{"--stomp", master.STOMP, "--amqp", master.AMQP, "--http", master.HTTP},
	})
	standby.Launch()
	standby.WaitLog("serves no HTTP")
	standby.Configure("users: [{name: ann, password: a}]")
	standby.Signal(syscall.SIGHUP)
	standby.WaitLog("reloaded")

	master.Kill()
	standby.WaitLog("ferry is ready")
	if status, body := master.Get("/readyz"); status != http.StatusOK {
		t.Errorf("/readyz is %d %s", status, body)
	}
	if answer := harness.DialStomp(t, master.STOMP).Connect("login:eve", "passcode:e"); answer.Command != "ERROR" {
		t.Errorf("a stranger got %s", answer.Command)
	}
}
