package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/settle"
	"github.com/ferrymq/ferry/core/xa"
	"github.com/ferrymq/ferry/storage"
)

// maxBranches bounds the XA branches of the broker, in any state.
const maxBranches = 100_000

// branches is all that have begun and not ended.
type branches struct {
	mu    sync.Mutex
	byXID map[XID]*branch
	begun uint64
}

func (bs *branches) find(xid XID) *branch {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	return bs.byXID[xid]
}

// add returns b, or another of the same name that came first. The limit spares those that the store has.
func (bs *branches) add(b *branch) (*branch, error) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	switch first := bs.byXID[b.xid]; {
	case first != nil:
		return first, nil
	case len(bs.byXID) >= maxBranches && !b.recovered:
		return nil, refuse(ErrLimit, "the broker has %d undecided XA branches, which is its limit", maxBranches)
	case bs.byXID == nil:
		bs.byXID = map[XID]*branch{}
	}
	bs.begun++
	b.born, bs.byXID[b.xid] = bs.begun, b
	return b, nil
}

func (bs *branches) remove(b *branch) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	delete(bs.byXID, b.xid)
	b.ended.Store(true)
}

// all returns them in the order begun.
func (bs *branches) all() []*branch {
	bs.mu.Lock()
	all := slices.Collect(maps.Values(bs.byXID))
	bs.mu.Unlock()
	slices.SortFunc(all, byBirth)
	return all
}

func byBirth(a, b *branch) int { return cmp.Compare(a.born, b.born) }

// records returns those of the branches that the store has, in the order prepared. They never change.
func (bs *branches) records() (records []*xa.Record) {
	for _, b := range bs.all() {
		if r := b.record.Load(); r != nil {
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b *xa.Record) int { return cmp.Compare(a.PreparedAt, b.PreparedAt) })
	return records
}

// recoverBranches takes up the branches among the stages that an earlier run left, and returns the other stages.
func (b *Broker) recoverBranches(staged []*storage.QueueState) (others []*storage.QueueState, err error) {
	prepared, sources := map[string]*branch{}, map[*queue.Queue]int64{}
	for _, state := range staged {
		r, err := xa.DecodeRecord(state.Attrs)
		if err != nil {
			return nil, err
		}
		if r == nil {
			others = append(others, state)
			continue
		}
		br, err := b.recoverBranch(r, state)
		if err != nil {
			return nil, err
		}
		if r.State != xa.Prepared {
			continue
		}
		prepared[r.XID.String()] = br
		for _, source := range r.From {
			if q := b.findSource(source); q != nil && source.Stored > 0 {
				sources[q] += source.Stored
			}
		}
	}
	for q, count := range sources {
		err := q.TakePrepared(count, func(xid string) bool { return prepared[xid] != nil }, func(xid string, d dispatch.Departure) {
			prepared[xid].held = append(prepared[xid].held, d)
		})
		if err != nil {
			return nil, err
		}
	}
	for xid, br := range prepared {
		queue.SetBranch(br.held, xid)
	}
	if len(prepared) > 0 {
		b.shared.Log.Info().Int("branches", len(prepared)).Msg("prepared XA transactions wait for their managers; `ferry transactions` lists them")
	}
	return others, nil
}

// recoverBranch reserves the disk's room for the commit again. The store takes that even if there is none.
func (b *Broker) recoverBranch(r *xa.Record, state *storage.QueueState) (*branch, error) {
	work := new(Tx)
	br := &branch{xid: r.XID, user: r.User, clientID: r.ClientID, state: branchPrepared, work: work, stage: b.settler.StageOf(state), recovered: true}
	if br.record.Store(r); r.State != xa.Prepared {
		br.state = branchDecidedByHand
	} else if state.Total().Count > 0 {
		ch := b.settler.NewChange()
		defer ch.Discard()
		work.stage = br.stage
		err := br.stage.EachSend(func(send *settle.Send) {
			work.checked.Add(send.Once)
			if need := settle.Need(ch, send.Route, send.Message, send.Timetable); need.Queues+need.Subscriptions > 0 {
				need.Copy = true
				reserved, _ := b.shared.Store.Reserve(need)
				work.reserved += reserved
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return b.branches.add(br)
}

// findSource returns nil if the queue or subscription has been deleted.
func (b *Broker) findSource(source xa.Source) *queue.Queue {
	if source.Destination.Kind.IsTopic() {
		return b.registry.Subscriptions.Named(queue.SubscriptionKey{ClientID: source.ClientID, Name: source.Subscription, Durable: true})
	}
	q, _ := b.registry.Find(source.Destination)
	return q
}

// closeBranches gives back what the branches hold in this process, and leaves their records as they are.
// So a clean stop marks no other message as redelivered.
func (b *Broker) closeBranches() {
	s := b.innerSession()
	for _, br := range b.branches.all() {
		br.lock(s)
		ch := b.settler.NewChange()
		br.release(&ch.Departures, true)
		b.registry.Commit(ch)
		b.shared.Store.Release(br.work.reserved)
		br.work.finish()
		b.branches.remove(br)
		br.unlock(s)
	}
}
