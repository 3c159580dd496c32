package core

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
	memorystore "github.com/ferrymq/ferry/storage/memory"
)

type logBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.String(), text)
}

// rig is a broker in a synctest bubble.
type rig struct {
	*testing.T
	*Broker
	Admin
	disk     *diskStore
	settings policy.Settings
	auth     *auth.Authority
	dir      string
	logs     logBuffer
	peers    []*peer
}

// bubble runs a test on a new broker, and then checks that its books balance.
func bubble(t *testing.T, test func(*rig), tweaks ...tweak) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, disk: &diskStore{Store: memorystore.New()}, settings: policy.DefaultSettings(), dir: t.TempDir()}
		r.settings.Advisories = false // A subscriber to > would hear them.
		for _, tweak := range tweaks {
			tweak(&r.settings)
		}
		r.start()
		defer func() {
			r.disk.hold(false)
			r.disk.setStatus(storage.Status{})
			r.stopBroker()
			r.must(r.disk.Close())
		}()
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantError(err, kind error) {
	r.Helper()
	if !errors.Is(err, kind) {
		r.Fatalf("got the error %v, want %v", err, kind)
	}
}

func (r *rig) start() {
	r.must(storage.ApplyAndWait(r.disk.Store, new(storage.Batch)))
	var err error
	r.Broker, err = Open(Options{Store: r.disk, ScratchDir: r.dir, Settings: r.settings, Auth: r.auth, Log: zerolog.New(&r.logs)})
	r.must(err)
	r.Admin = r.Broker.Admin()
}

func (r *rig) stopBroker() {
	r.BeginShutdown()
	for _, p := range r.peers {
		r.must(p.Close())
	}
	r.peers = nil
	synctest.Wait()
	r.must(r.Close())
	r.checkBooks()
}

// checkBooks holds a quiet broker to its counters, its count of memory and its reservations.
func (r *rig) checkBooks() {
	r.Helper()
	m := r.memory
	held := m.History.Load()
	for _, q := range r.registry.Contents().Queues {
		state := q.State(false)
		left := state.Counters.Recovered + state.Counters.Enqueued
		for _, n := range state.Counters.Ended {
			left -= n
		}
		if left != state.Count || state.Taken != 0 || q.Bound.Held() != state.Memory {
			r.Errorf("%s: the counters leave %d, held is %d, and the cursor has %+v", q.Destination, left, q.Bound.Held(), state.Totals)
		}
		held += state.Memory
	}
	if r.disk.reserved != 0 {
		r.Errorf("%d bytes of the disk are still reserved", r.disk.reserved)
	}
	parts := [...]int64{m.Reading.Load(), m.Transactions.Load(), m.Deliveries.Load(), m.Sharers.Load()}
	if used := m.Used(); used < 0 || used > held || held > 0 && used == 0 || parts != [4]int64{} {
		r.Errorf("memory: %d used while destinations hold %d, with %v for reading, transactions, deliveries and consumers", used, held, parts)
	}
}

func (r *rig) restart() {
	r.stopBroker()
	r.start()
}

// crash loses the power, and with it every batch that was not synced.
func (r *rig) crash() {
	synctest.Wait()
	next := r.disk.survivor()
	r.disk.hold(false)
	r.stopBroker()
	r.must(r.disk.Close())
	r.disk = next
	r.start()
}

func (r *rig) reload(tweaks ...tweak) {
	for _, tweak := range tweaks {
		tweak(&r.settings)
	}
	r.Reload(r.settings, r.auth)
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) queue(name string) *queue.Queue {
	q, _ := r.registry.Find(message.ParseAnyDestination(name))
	return q
}

func (r *rig) endCount(name string, reason dispatch.EndReason) int64 {
	synctest.Wait()
	return r.queue(name).State(false).Counters.Ended[reason]
}

func (r *rig) inspect(name string) DestinationDetail {
	r.Helper()
	d, err := r.Inspect(ParseAddress(name))
	r.must(err)
	return d
}

func (r *rig) wantEqual(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) wantProperty(d Delivery, name, part string) {
	r.Helper()
	if value, _ := d.Property(name); !strings.Contains(value.String(), part) {
		r.Errorf("%s is %q, want it to have %q", name, value.String(), part)
	}
}
