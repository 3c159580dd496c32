//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// tracedCall is a system call, with the lines of strace's output at which it began and returned.
type tracedCall struct {
	name, file, text string
	began, returned  int
}

var (
	callLine    = regexp.MustCompile(`^(\d+) +(\w+)\(\d+<([^>]*)>(.*)`)
	resumedLine = regexp.MustCompile(`^(\d+) +<\.\.\. \w+ resumed>(.*)`)
)

func readTrace(t *testing.T, path string) []*tracedCall {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Must(t, err)
	var calls []*tracedCall
	byThread := make(map[string]*tracedCall)
	for i, line := range strings.Split(string(data), "\n") {
		if m := callLine.FindStringSubmatch(line); m != nil {
			byThread[m[1]] = &tracedCall{name: m[2], file: m[3], text: m[4], began: i, returned: i}
			calls = append(calls, byThread[m[1]])
		} else if m := resumedLine.FindStringSubmatch(line); m != nil && byThread[m[1]] != nil {
			byThread[m[1]].text, byThread[m[1]].returned = m[2]+byThread[m[1]].text, i
		}
	}
	return calls
}

// coveringSync returns the sync that began after the message named id was written
// to a file in data, and that succeeded before its receipt began to be written.
func coveringSync(t *testing.T, calls []*tracedCall, data, id string) *tracedCall {
	t.Helper()
	var stored, synced *tracedCall
	for _, call := range calls {
		switch {
		case strings.Contains(call.text, "receipt-id:"+id):
			if synced == nil || synced.returned > call.began {
				t.Fatalf("the receipt of %s was written at line %d, before its sync", id, call.began+1)
			}
			return synced
		case stored == nil && strings.HasPrefix(call.file, data) && strings.Contains(call.text, "body-"+id):
			stored = call
		case stored != nil && synced == nil && strings.HasSuffix(call.name, "sync") &&
			call.file == stored.file && call.began > stored.returned && strings.Contains(call.text, "= 0"):
			synced = call
		}
	}
	t.Fatalf("the trace has no receipt of %s", id)
	return nil
}

func TestReceiptFollowsASyncThatSendsShare(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"leveldb", "kahadb", "amq", "jdbc-journal"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			trace := filepath.Join(t.TempDir(), "trace")
			b := harness.Start(t, harness.Options{Args: []string{"--store", store}, Wrap: []string{
				harness.Need(t, "strace"), "--follow-forks", "--seccomp-bpf", "--decode-fds=path", "--string-limit=1000000", "--output=" + trace,
				"--trace=write,writev,pwrite64,pwritev,pwritev2,sendmsg,sendto,fsync,fdatasync",
			}})
			client := harness.ConnectStomp(t, b.STOMP)
			const alone, pipelined = 20, 500
			id := func(i int) string { return strconv.Itoa(i) + "." }
			send := func(from, to int) {
				var frames []byte
				for i := from; i < to; i++ {
					frames = harness.AppendFrame(frames, "SEND", "body-"+id(i), "destination:/queue/a", "persistent:true", "receipt:"+id(i))
				}
				_, err := client.Conn.Write(frames)
				harness.Must(t, err)
				for i := from; i < to; i++ {
					if answer := client.Read(); answer.Headers["receipt-id"] != id(i) || answer.Command != "RECEIPT" {
						t.Fatalf("send %d was answered with %+v", i, answer)
					}
				}
			}
			for i := range alone {
				send(i, i+1)
			}
			send(alone, alone+pipelined)
			b.Signal(syscall.SIGTERM)
			b.Wait()

			calls, shared := readTrace(t, trace), make(map[*tracedCall]bool)
			for i := range alone + pipelined {
				if sync := coveringSync(t, calls, b.Data, id(i)); i >= alone {
					shared[sync] = true
				}
			}
			t.Logf("%d syncs served %d pipelined sends", len(shared), pipelined)
			if len(shared) > pipelined/10 {
				t.Error("the sends do not share syncs")
			}
		})
	}
}
