//go:build interop

package torture

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

const diskConfig = `
store: %s
limits: {memory: 8mb}
policies:
  - {queue: ">", memoryLimit: 256kb}
  - {queue: "impatient.>", memoryLimit: 256kb, sendFailIfNoSpace: true}
`

// smallDisk is a broker whose store and scratch files share a file system of 32 MiB.
type smallDisk struct {
	*harness.Broker
	t     *testing.T
	mount string
	// patient counts what startHeldSend has sent.
	patient int64
}

func onEachSmallDisk(t *testing.T, test func(*testing.T, *smallDisk), except ...string) {
	t.Parallel()
	for _, store := range stores {
		if store.postgres || slices.Contains(except, store.kind) {
			continue
		}
		t.Run(store.kind, func(t *testing.T) {
			t.Parallel()
			d := &smallDisk{t: t, mount: t.TempDir()}
			if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", d.mount).CombinedOutput(); err != nil {
				t.Fatalf("this test mounts a tmpfs, and so needs root on Linux: %v: %s", err, out)
			}
			t.Cleanup(func() { harness.Must(t, exec.Command("umount", d.mount).Run()) })
			d.Broker = harness.Start(t, harness.Options{Data: filepath.Join(d.mount, "data"), Config: fmt.Sprintf(diskConfig, store.kind)})
			test(t, d)
		})
	}
}

func bulky(n int) string { return fmt.Sprintf("%-16384d", n) }

// send sends so many messages, each of which must be confirmed.
func (d *smallDisk) send(queue string, count int, persistence string) {
	d.t.Helper()
	c := harness.ConnectStomp(d.t, d.STOMP)
	for n := range count {
		c.Send(queue, bulky(n), persistence)
	}
}

// sendUntilRefused returns how many messages were confirmed. The refusal must blame the disk.
func (d *smallDisk) sendUntilRefused(queue, persistence string) int {
	d.t.Helper()
	c := harness.ConnectStomp(d.t, d.STOMP)
	for n := range 4096 {
		if answer := c.Try("SEND", bulky(n), "destination:"+queue, persistence); answer.Command == "ERROR" {
			if !strings.Contains(answer.Headers["message"], "disk") {
				d.t.Errorf("message %d was refused with %q", n, answer.Headers["message"])
			}
			return n
		}
	}
	d.t.Fatal("twice the disk's size was confirmed")
	return 0
}

// startHeldSend sends a message that must wait, and returns a function that awaits
// its receipt. It first takes whatever room the store makes by itself, down to half the reserve.
func (d *smallDisk) startHeldSend() (await func()) {
	d.t.Helper()
	c, pending := harness.ConnectStomp(d.t, d.STOMP), false
	harness.Eventually(d.t, "explain to blame the disk for a held send", func() bool {
		if d.fillTo(2 << 20); !pending && d.Metrics()["ferry_disk_full"] == 1 {
			c.Write("SEND", "held", "destination:/queue/patient", "persistent:true", "receipt:held")
			pending = true
			d.patient++
		}
		_, findings := d.Get("/api/v1/destinations/patient/explain")
		frame, err := c.Next(100 * time.Millisecond)
		if !errors.Is(err, os.ErrDeadlineExceeded) && frame.Command != "RECEIPT" {
			d.t.Fatalf("a send to a full disk was answered with %+v, %v", frame, err)
		}
		pending = pending && err != nil
		return pending && strings.Contains(findings, "producer-blocked") && strings.Contains(findings, "disk")
	})
	return func() {
		d.t.Helper()
		if frame := c.Read(); frame.Command != "RECEIPT" {
			d.t.Fatalf("the held send was answered with %+v", frame)
		}
	}
}

// drain consumes the messages numbered from first up to end, each acknowledgement confirmed.
func (d *smallDisk) drain(queue string, first, end int) {
	d.t.Helper()
	c := harness.ConnectStomp(d.t, d.STOMP)
	c.Subscribe(queue, "ack:client-individual", "activemq.prefetchSize:8")
	for n := first; n < end; n++ {
		m := c.Receive()
		if m.Body != bulky(n) {
			d.t.Fatalf("message %d is %.10q", n, m.Body)
		}
		c.Ack(m)
	}
	c.Call("DISCONNECT")
}

func (d *smallDisk) freeBytes() int64 {
	d.t.Helper()
	var space syscall.Statfs_t
	harness.Must(d.t, syscall.Statfs(d.mount, &space))
	return int64(space.Bavail) * int64(space.Bsize)
}

// fillTo takes space, as another program might, until at most so many bytes are free.
func (d *smallDisk) fillTo(left int64) {
	d.t.Helper()
	file, err := os.OpenFile(filepath.Join(d.mount, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	harness.Must(d.t, err)
	if _, err := file.Write(make([]byte, max(d.freeBytes()-left, 0))); !errors.Is(err, syscall.ENOSPC) {
		harness.Must(d.t, err)
	}
	harness.Must(d.t, file.Close())
}

// free undoes fillTo.
func (d *smallDisk) free() { harness.Must(d.t, os.Remove(filepath.Join(d.mount, "filler"))) }

// expectRecovered checks that only what startHeldSend sent is left, and that the space is back.
func (d *smallDisk) expectRecovered() {
	d.t.Helper()
	d.Crash()
	if depth := status(d.Broker).Depth; depth != d.patient {
		d.t.Errorf("%d messages are left", depth)
	}
	d.send("/queue/again", 512, "persistent:true")
}

func TestDiskFilledByABacklog(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue = "/queue/impatient.stored"
		sent := d.sendUntilRefused(queue, "persistent:true")
		if sent < 512 {
			t.Errorf("only %d messages fit", sent)
		}
		d.Crash()
		await := d.startHeldSend()
		d.drain(queue, 0, sent)
		await()
		d.expectRecovered()
	})
}

func TestDiskFilledByAnotherProgram(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue = "/queue/backlog"
		d.fillTo(7 << 20)
		harness.Eventually(t, "an early warning", func() bool {
			return d.Metrics()["ferry_disk_full"] == 0 && strings.Contains(d.Log(), "the disk is nearly full")
		})
		d.free()
		d.send(queue, 120, "persistent:true")
		d.fillTo(0)
		d.drain(queue, 0, 40)
		d.Crash()
		d.drain(queue, 40, 80)
		d.Stop()
		d.Start()
		await := d.startHeldSend()
		d.drain(queue, 80, 120)
		d.free()
		await()
		d.expectRecovered()
	})
}

func TestDiskFilledByScratchFiles(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const stored, spilled = "/queue/backlog", "/queue/impatient.spilled"
		d.send(stored, 40, "persistent:true")
		// These stay, and must not pin the files that they share with the flood.
		d.send("/queue/forgotten", 40, "persistent:false")
		sent := d.sendUntilRefused(spilled, "persistent:false")
		// Other queues go on, and the store has room left.
		for _, persistence := range []string{"persistent:false", "persistent:true"} {
			d.send("/queue/live", 2, persistence)
			d.drain("/queue/live", 0, 2)
		}
		await := d.startHeldSend()
		d.drain(stored, 0, 20)
		d.drain(spilled, 0, sent)
		await()
		d.drain(stored, 20, 40)
		d.send("/queue/roomy", 512, "persistent:true")
		d.drain("/queue/roomy", 0, 512)
		d.drain("/queue/forgotten", 0, 40)
		d.expectRecovered()
	})
}

func TestABacklogThatHasGoneLeavesItsSpace(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue = "/queue/impatient.stored"
		d.send(queue, 400, "persistent:true")
		d.Crash() // The start moves the backlog into the index.
		d.drain(queue, 0, 400)
		d.Crash()
		harness.Eventually(t, "the space to come back", func() bool { return d.freeBytes() > 21<<20 })
	})
}

func TestDiskFilledDuringABackup(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const saved, later = "/queue/saved", "/queue/impatient.later"
		d.send(saved, 400, "persistent:true")
		d.Crash() // The start moves the backlog into the index.
		// The backup is more than the sockets hold, and so stays open until it is closed.
		backup, err := http.Get(d.URL() + "/api/v1/backup")
		harness.Must(t, err)
		sent := d.sendUntilRefused(later, "persistent:true")
		harness.Must(t, backup.Body.Close())
		d.drain(saved, 0, 400)
		d.Crash()
		d.drain(later, 0, sent)
		d.expectRecovered()
	})
}

func TestLargeMessagesAreConsumedFromAFullDisk(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		c := harness.ConnectStomp(t, d.STOMP)
		for range 2 {
			c.Send("/queue/large", strings.Repeat("x", 3<<20), "persistent:true")
		}
		time.Sleep(2500 * time.Millisecond) // An idle store gives space back, but must keep enough.
		d.fillTo(0)
		c.Subscribe("/queue/large", "ack:client-individual")
		for range 2 {
			c.Ack(c.Receive())
		}
		d.free()
		d.expectRecovered()
	})
}

func TestASendLargerThanTheDisksRoomHoldsUpNoConsumer(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue, large = "/queue/backlog", "destination:/queue/impatient.large"
		d.send(queue, 20, "persistent:true")
		c := harness.ConnectStomp(t, d.STOMP)
		c.Call("BEGIN", "transaction:t")
		c.Send("/queue/early", strings.Repeat("x", 3<<20), "persistent:true", "transaction:t")
		d.fillTo(7 << 20)
		harness.Eventually(t, "the disk to be measured", func() bool { return d.Metrics()["ferry_disk_full"] == 0 && strings.Contains(d.Log(), "nearly full") })
		for _, answer := range []harness.Frame{
			harness.ConnectStomp(t, d.STOMP).Try("SEND", strings.Repeat("x", 10<<20), large, "persistent:true"),
			c.Try("COMMIT", "", "transaction:t"),
		} {
			if answer.Command != "ERROR" || !strings.Contains(answer.Headers["message"], "disk has no room for") {
				t.Errorf("the answer is %s %v", answer.Command, answer.Headers)
			}
		}
		d.drain(queue, 0, 20)
		d.free()
		d.expectRecovered()
	})
}

func TestABurstToAnIdleQueueDoesNotPinTheDisk(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const earlier, idle = "/queue/earlier", "/queue/impatient.idle"
		d.send(earlier, 500, "persistent:true")
		d.Crash() // The start moves the backlog into the index.
		sent := d.sendUntilRefused(idle, "persistent:true")
		d.drain(earlier, 0, 500)
		for range 10 { // Together these are as large as the disk.
			d.send("/queue/live", 200, "persistent:true")
			d.drain("/queue/live", 0, 200)
		}
		d.drain(idle, 0, sent)
		d.expectRecovered()
	})
}

// SQL has a copy for each queue, and a journal one for all.
func TestASendToManyQueuesIsWeighedAsItIsStored(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue = "/queue/backlog"
		d.send(queue, 20, "persistent:true")
		list := "destination:/queue/impatient.0"
		for i := range 9 {
			list += fmt.Sprint(",/queue/impatient.", i+1)
		}
		answer := harness.ConnectStomp(t, d.STOMP).Try("SEND", strings.Repeat("x", 4<<20), list, "persistent:true")
		if refused := strings.Contains(answer.Headers["message"], "no room for 40 MiB"); refused != strings.Contains(t.Name(), "jdbc") {
			t.Errorf("the answer is %s %v", answer.Command, answer.Headers)
		}
		d.drain(queue, 0, 20)
	})
}

func TestDeadDataMakesWayForAHeldSend(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const count = 500
		c := harness.ConnectStomp(t, d.STOMP)
		for n := range count {
			c.Send("/queue/kept", bulky(n)+bulky(n)[:4096], "persistent:true")
			c.Send("/queue/consumed", bulky(n), "persistent:true")
		}
		d.drain("/queue/consumed", 0, count)
		c.Send("/queue/large", strings.Repeat("x", 7<<20), "persistent:true")
	}, "jdbc", "jdbc-journal")
}
