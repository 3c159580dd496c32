package interop

import (
	"archive/zip"
	"os"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

var durableStores = []string{"leveldb", "kahadb", "amq", "jdbc", "jdbc-journal"}

func wantRun(t *testing.T, status int, part string, args ...string) {
	t.Helper()
	if output, got := harness.Run(t, args...); got != status || !strings.Contains(output, part) {
		t.Fatalf("ferry %q ended with %d, want %d and %q:\n%s", args, got, status, part, output)
	}
}

// expectQueueHolds browses a queue, and requires exactly these bodies.
func expectQueueHolds(t *testing.T, client *harness.Stomp, queue string, bodies ...string) {
	t.Helper()
	client.Subscribe(queue, "browser:true")
	client.Expect(bodies...)
	if last := client.Receive(); last.Headers["browser"] != "end" {
		t.Fatalf("%s also holds %.80q", queue, last.Body)
	}
	client.Call("UNSUBSCRIBE", "id:"+queue)
}

func stompAs(t *testing.T, b *harness.Broker, user string, headers ...string) *harness.Stomp {
	t.Helper()
	return harness.ConnectStomp(t, b.STOMP, append(headers, "login:"+user, "passcode:"+user)...)
}

// expectRefusedStart requires a non-zero exit whose last line, and no other, is the error.
func expectRefusedStart(t *testing.T, b *harness.Broker, mentions ...string) {
	t.Helper()
	b.Launch()
	status := b.Wait()
	_, complaint, _ := strings.Cut("\n"+b.Log(), "\nferry: ")
	if status <= 0 || strings.Count(complaint, "\n") != 1 {
		t.Fatalf("exit status %d; want a failure and one line that says why", status)
	}
	for _, text := range mentions {
		if !strings.Contains(complaint, text) {
			t.Errorf("%q does not mention %q", complaint, text)
		}
	}
}

// writeArchive saves a folder as a zip file, which must be new.
func writeArchive(t *testing.T, path, dir string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	harness.Must(t, err)
	archive := zip.NewWriter(file)
	harness.Must(t, archive.AddFS(os.DirFS(dir)))
	harness.Must(t, archive.Close())
	harness.Must(t, file.Close())
}

// reject receives a message and rejects it.
func reject(c *harness.Stomp) { c.Call("NACK", "id:"+c.Receive().Headers["ack"]) }
