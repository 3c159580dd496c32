package interop

import (
	"crypto/tls"
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestSummarySaysWhatRunsAndWhatWasRecovered(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, harness.Options{Config: "useAsyncSend: true\nstomp: '{addr:stomp}?jms.useAsyncSend=false'\namqp: {addr:amqp}", Env: []string{"FERRY_STORE=amq"}})
	harness.ConnectStomp(t, b.STOMP).Send("/queue/orders", "kept", "persistent:true")
	b.Crash()
	b.WaitLog("ferry is ready")

	var got []string
	for line := range strings.Lines(b.Log()) {
		var entry struct {
			Message, Store    string
			Listeners         []string
			RecoveredMessages int
		}
		harness.Must(t, json.Unmarshal([]byte(line), &entry))
		switch {
		case strings.Contains(entry.Message, "can lose confirmed messages"):
			got = append(got, "at risk: "+strings.Join(entry.Listeners, " "))
		case entry.Message == "ferry is ready" && entry.RecoveredMessages == 1:
			got = append(got, strings.Join(entry.Listeners, " "), entry.Store)
		}
	}
	want := "at risk: amqp; stomp://" + b.STOMP + " amqp://" + b.AMQP + "; amq in " + filepath.Join(b.Data, "amq")
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestHangupReloadsUsersAndNamesWhatNeedsARestart(t *testing.T) {
	t.Parallel()
	const ann = "users:\n- {name: ann, password: a}\n"
	b := harness.Start(t, harness.Options{Config: ann})
	connected := harness.ConnectStomp(t, b.STOMP, "login:ann", "passcode:a")
	connected.Subscribe("/queue/q")

	b.Configure(ann + "- {name: bob, password: b}\nname: renamed")
	b.Signal(syscall.SIGHUP)
	b.WaitLog(`"keys":["name"]`)

	b.Configure(ann + "limits: {memroy: 1g}")
	b.Signal(syscall.SIGHUP)
	b.WaitLog("did you mean memory?")

	harness.ConnectStomp(t, b.STOMP, "login:bob", "passcode:b").Send("/queue/q", "from bob")
	connected.Expect("from bob")
}

func TestHTTPPortOffersTLS(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	own := ca.Issue(t, "broker")
	b := harness.New(t, harness.Options{Env: []string{"FERRY_HTTP_TLS_CERT=" + own.CertFile, "FERRY_HTTP_TLS_KEY=" + own.KeyFile}})
	b.Launch()
	b.WaitLog("https://" + b.HTTP)
	conn, err := tls.Dial("tcp", b.HTTP, ca.Client(nil))
	harness.Must(t, err)
	harness.Must(t, conn.Close())
}
