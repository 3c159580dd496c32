//go:build interop

package torture

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestDiskFilledByABacklog(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue = "/queue/impatient.stored"
		sent := d.sendUntilRefused(queue, "persistent:true")
		if sent < 448 {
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
		d.free()
		d.drain(stored, 20, 40)
		d.send("/queue/roomy", 512, "persistent:true")
		d.drain("/queue/roomy", 0, 512)
		d.drain("/queue/forgotten", 0, 40)
		d.expectRecovered()
	})
}

func TestABacklogThatHasGoneLeavesTheDisk(t *testing.T) {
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
		harness.Eventually(t, "the disk to be measured", func() bool { return strings.Contains(d.Log(), `"free":`) })
		answer := harness.ConnectStomp(t, d.STOMP).Try("SEND", strings.Repeat("x", 10<<20), large, "persistent:true")
		if answer.Command != "ERROR" || !strings.Contains(answer.Headers["message"], "disk") {
			t.Errorf("the answer is %s %v", answer.Command, answer.Headers)
		}
		c.Call("COMMIT", "transaction:t") // Its send had reserved the room.
		c.Subscribe("/queue/early", "ack:client-individual")
		c.Ack(c.Receive())
		d.drain(queue, 0, 20)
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
func TestASendToManyQueuesNeedsTheDiskThatItTakes(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const queue = "/queue/backlog"
		d.send(queue, 20, "persistent:true")
		list := "destination:/queue/impatient.0"
		for i := range 9 {
			list += fmt.Sprint(",/queue/impatient.", i+1)
		}
		answer := harness.ConnectStomp(t, d.STOMP).Try("SEND", strings.Repeat("x", 4<<20), list, "persistent:true")
		if refused := strings.Contains(answer.Headers["message"], "disk is too small"); refused != strings.Contains(t.Name(), "jdbc") {
			t.Errorf("the answer is %s %v", answer.Command, answer.Headers)
		}
		d.drain(queue, 0, 20)
	})
}

func TestDeadDataLeavesTheDiskForAHeldSend(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const count = 500
		c := harness.ConnectStomp(t, d.STOMP)
		for n := range count {
			c.Send("/queue/kept", bulky(n)+bulky(n)[:4096], "persistent:true")
			c.Send("/queue/consumed", bulky(n), "persistent:true")
		}
		d.drain("/queue/consumed", 0, count)
		c.Send("/queue/large", strings.Repeat("x", 5<<20), "persistent:true")
	}, "jdbc", "jdbc-journal")
}

// The disk has room for this message in the end, but not beside a second copy of it in a scratch file.
func TestAHeldSendDoesNotTakeTheRoomThatItWaitsFor(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		d.send("/queue/earlier", 100, "persistent:true")
		d.fillTo(0)
		harness.Eventually(t, "the disk to be full", func() bool { return d.Metrics()["ferry_disk_full"] == 1 })
		d.giveBack(12 << 20)
		harness.Eventually(t, "the disk to have room", func() bool { return d.Metrics()["ferry_disk_full"] == 0 })
		c := harness.ConnectStomp(t, d.STOMP)
		c.Write("SEND", strings.Repeat("x", 6<<20), "destination:/queue/large", "persistent:true", "receipt:held")
		harness.Eventually(t, "the send to be held", func() bool { return strings.Contains(d.Log(), "producer blocked") })
		d.giveBack(6 << 20)
		if frame := c.Read(); frame.Command != "RECEIPT" {
			t.Errorf("the held send was answered with %+v", frame)
		}
	}, "jdbc", "jdbc-journal")
}

// Each way has the broker copy a backlog that fills the disk, behind one that stays.
func TestABacklogIsCopiedOnAFullDisk(t *testing.T) {
	const queue, dead = "/queue/impatient.backlog", "/queue/ActiveMQ.DLQ"
	for way, copyAll := range map[string]func(d *smallDisk) (to string, count int){
		"expiry": func(d *smallDisk) (string, int) {
			return dead, d.sendUntilRefused("/queue/impatient.mortal", "persistent:true", fmt.Sprint("expires:", time.Now().Add(5*time.Second).UnixMilli()))
		},
		"delay": func(d *smallDisk) (string, int) {
			return queue, d.sendUntilRefused(queue, "persistent:true", "AMQ_SCHEDULED_DELAY:5000")
		},
		"rejection": func(d *smallDisk) (string, int) {
			count, c := d.sendUntilRefused(queue, "persistent:true"), harness.ConnectStomp(d.t, d.STOMP)
			c.Subscribe(queue, "ack:client-individual")
			for range count {
				c.Call("NACK", "id:"+c.Receive().Headers["ack"])
			}
			return dead, count
		},
	} {
		t.Run(way, func(t *testing.T) {
			onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
				d.send("/queue/old", 200, "persistent:true")
				to, count := copyAll(d)
				harness.Eventually(t, "every copy", func() bool {
					var got struct{ Depth int }
					_, answer := d.Get("/api/v1/destinations/" + path.Base(to))
					return json.Unmarshal([]byte(answer), &got) == nil && got.Depth == count
				})
				d.drain("/queue/old", 0, 200)
			}, "leveldb") // On so small a disk, LevelDB's own log takes the room that the copies have.
		})
	}
}

func TestExplainBlamesTheDiskForCopiesThatWait(t *testing.T) {
	onEachSmallDisk(t, func(t *testing.T, d *smallDisk) {
		const count = 200
		explain := func(queue string) string {
			_, findings := d.Get("/api/v1/destinations/" + queue + "/explain")
			return findings
		}
		d.send("/queue/rejected", count, "persistent:true")
		c, rejected := harness.ConnectStomp(t, d.STOMP), 0
		for range 100 {
			c.Send("/queue/late", bulky(0), "persistent:true", "AMQ_SCHEDULED_DELAY:5000")
		}
		c.Subscribe("/queue/rejected", "ack:client-individual")
		var findings string
		harness.Eventually(t, "the consumer to be held", func() bool {
			d.fillTo(1 << 20)
			m, err := c.Next(4 * time.Second) // long enough for a consumer to count as stalled
			if err == nil {
				c.Write("NACK", "", "id:"+m.Headers["ack"])
				rejected++
			}
			findings = explain("rejected")
			return err != nil
		})
		if !strings.Contains(findings, `"awaiting-disk"`) || strings.Contains(findings, "connections close") {
			t.Errorf("after %d rejections: %s", rejected, findings)
		}
		harness.Eventually(t, "explain to find delayed messages late", func() bool {
			d.fillTo(1 << 20)
			return strings.Contains(explain("late"), `"awaiting-disk"`)
		})

		d.free()
		for ; rejected < count; rejected++ {
			c.Write("NACK", "", "id:"+c.Receive().Headers["ack"])
		}
		harness.Eventually(t, "the findings to go", func() bool { return !strings.Contains(explain("rejected")+explain("late"), "awaiting-disk") })
	})
}
