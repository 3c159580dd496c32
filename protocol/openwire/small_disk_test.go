package openwire

import (
	"flag"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

var shrink = flag.Int64("shrink", 32, "what the tests of a small disk divide the default limits, the disk and the messages by")

func shrunk(mebibytes int64) int64 { return mebibytes << 20 / *shrink }

// sharedDisk is a store's file system, from which a broker's scratch files take room too.
type sharedDisk struct {
	*vfs.Mem
	broker atomic.Pointer[core.Broker]
}

func (d *sharedDisk) Space(dir string) (vfs.Space, error) {
	space, err := d.Mem.Space(dir)
	if b := d.broker.Load(); b != nil {
		space.Free = max(space.Free-b.Admin().Stats().Temp.Used, 0)
	}
	return space, err
}

func onSmallDisk(t *testing.T, diskBytes int64, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		disk := &sharedDisk{Mem: vfs.NewMem()}
		disk.SetCapacity(diskBytes)
		store, err := amq.Open(t.Context(), storage.Options{Dir: "data"}, journal.Options{FS: disk})
		if err != nil {
			t.Fatal(err)
		}
		r := newRig(t, setup{
			broker: func(s *policy.Settings) {
				s.Limits.MemoryBytes /= *shrink
				s.Limits.MessageBytes /= *shrink
			},
			storage: func(o *core.Options) { o.Store, o.ScratchDir, o.ScratchSpace = store, t.TempDir(), disk.Space },
		})
		disk.broker.Store(r.broker)
		test(r)
	})
}

// upload writes a message in the background, a piece at a time, and returns the id of its command.
func (p *peer) upload(m *wire.Message) int32 {
	m.Header = wire.Header{CommandID: int32(p.next()), ResponseRequired: true}
	frame := p.encoder.Append(nil, m)
	p.r.must(p.SetWriteDeadline(time.Time{}))
	go func() {
		for piece := range slices.Chunk(frame, len(frame)/16) {
			if _, err := p.Write(piece); err != nil {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	return m.CommandID
}

func TestHugeSendsFinishInTurnOnADiskWithRoomForOne(t *testing.T) {
	const senders = 6
	for _, diskMebibytes := range []int64{180, 300, 450} {
		onSmallDisk(t, shrunk(diskMebibytes), func(r *rig) {
			consumer, body := r.connect(), strings.Repeat(".", int(shrunk(60)))
			consumer.consume("q", 1)
			asked := map[*peer]int32{}
			for range senders {
				p := r.connect()
				asked[p] = p.upload(p.message(1, "q", body))
			}
			for range senders {
				time.Sleep(20 * time.Second)
				consumer.write(ackOf(wire.AckStandard, want[*wire.MessageDispatch](consumer)))
			}
			for p, id := range asked {
				p.wantResponse(id)
			}
		})
	}
}

func TestASendThatTheDiskCouldNeverTakeIsRefused(t *testing.T) {
	onSmallDisk(t, shrunk(180), func(r *rig) {
		p := r.connect()
		p.wantRefused(p.message(1, "q", strings.Repeat(".", int(shrunk(90)))), noResources, "the store's disk is too small")
		p.send("q", "small")
		r.wantHeld("q", "small")
	})
}

func TestStuckUploadsOnASmallDiskHoldUpNoOtherSend(t *testing.T) {
	onSmallDisk(t, shrunk(300), func(r *rig) {
		for range 2 {
			p := r.connect()
			frame := p.encoder.Append(nil, p.message(1, "stuck", strings.Repeat(".", int(shrunk(95)))))
			r.must(p.SetWriteDeadline(time.Time{}))
			go func() { _, _ = p.Write(frame[:shrunk(90)]) }() // The end of the test may cut it short.
		}
		synctest.Wait()
		p := r.connect()
		id := p.upload(p.message(1, "q", strings.Repeat(".", 200<<10)))
		time.Sleep(3 * frontend.UploadPatience)
		p.wantResponse(id)
	})
}
