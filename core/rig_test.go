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

// checkBooks holds a quiet broker to its ledgers and its count of memory.
func (r *rig) checkBooks() {
	r.Helper()
	var held int64
	for _, q := range r.registry.allQueues() {
		q.mu.Lock()
		totals, left := q.cursor.Totals(), q.ledger.recovered+q.ledger.enqueued
		for _, n := range q.ledger.fates {
			left -= n
		}
		if left != totals.Count || totals.Taken != 0 || q.held.Load() != totals.Memory {
			r.Errorf("%s: the ledger leaves %d, held is %d, and the cursor has %+v", q.destination, left, q.held.Load(), totals)
		}
		held += totals.Memory
		q.mu.Unlock()
	}
	for _, t := range r.registry.topics {
		for _, m := range t.history.all() {
			held += costOf(m.message)
		}
	}
	if claims := r.diskClaims.Load(); claims != 0 {
		r.Errorf("%d bytes of the disk are still claimed", claims)
	}
	if deferred := r.memory.deferred.Load(); deferred != 0 {
		r.Errorf("%d bytes still wait for the disk", deferred)
	}
	m := &r.memory
	if used := m.used.Load(); used < 0 || used > held || held > 0 && used == 0 || m.reading.Load() != 0 || m.inTransactions.Load() != 0 {
		r.Errorf("memory: %d used, %d reading and %d in transactions, while destinations hold %d",
			used, m.reading.Load(), m.inTransactions.Load(), held)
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

func (r *rig) queue(name string) *queue {
	r.registry.mu.RLock()
	defer r.registry.mu.RUnlock()
	return r.registry.queues[message.ParseAnyDestination(name)]
}

func (r *rig) fateCount(name string, fate fate) int64 {
	synctest.Wait()
	q := r.queue(name)
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ledger.fates[fate]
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
