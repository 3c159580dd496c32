package replicated

import (
	"github.com/ferrymq/ferry/storage"
)

// current returns the local store, once it shows every batch that is done.
func (t *Term) current() (storage.Store, error) {
	if err := t.err(); err != nil {
		return nil, err
	}
	return t.node.replica.Current(t.fenced)
}

// Queues implements storage.Store.
func (t *Term) Queues() ([]storage.QueueState, error) {
	local, err := t.current()
	if err != nil {
		return nil, err
	}
	states, err := local.Queues()
	return states, t.node.replica.Note(err)
}

// EachQueue is for storage.EachQueue.
func (t *Term) EachQueue(visit func(*storage.QueueState) error) error {
	local, err := t.current()
	if err != nil {
		return err
	}
	return storage.EachQueue(local, visit)
}

// Read implements storage.Store.
func (t *Term) Read(r storage.Range) ([]storage.Record, error) {
	local, err := t.current()
	if err != nil {
		return nil, err
	}
	records, err := local.Read(r)
	return records, t.node.replica.Note(err)
}

// Due implements storage.Store.
func (t *Term) Due(r storage.DueRange) ([]storage.Record, int64, error) {
	local, err := t.current()
	if err != nil {
		return nil, 0, err
	}
	records, next, err := local.Due(r)
	return records, next, t.node.replica.Note(err)
}

// LastSeq implements storage.Store. If the wait fails, so does every batch that could use a number twice.
func (t *Term) LastSeq() storage.Seq {
	local, _ := t.node.replica.Current(t.fenced)
	return local.LastSeq()
}

// Applied implements storage.Store.
func (t *Term) Applied() uint64 { return 0 }

// Snapshot implements storage.Store.
func (t *Term) Snapshot() (storage.Snapshot, error) {
	snapshot, err := t.node.replica.Snapshot(t.fenced)
	if err != nil {
		return nil, err
	}
	return termSnapshot{snapshot}, nil
}

type termSnapshot struct{ storage.Snapshot }

func (termSnapshot) Applied() uint64 { return 0 }

// Reserve implements storage.Store. One full disk among the followers holds nothing back: that node falls behind.
func (t *Term) Reserve(need storage.Need) (storage.Reservation, bool) {
	if !t.node.hasRoom.Load() {
		return 0, false
	}
	return t.reserving.Reserve(need)
}

// Release implements storage.Store.
func (t *Term) Release(r storage.Reservation) { t.reserving.Release(r) }

// Status implements storage.Store.
func (t *Term) Status() storage.Status {
	n := t.node
	status := n.replica.Local().Status()
	if !n.hasRoom.Load() {
		status.Full, status.Behind = true, false
	}
	if status.LeaseEnds = n.progress.leaseEnd(); t.fenced.Err() != nil {
		status.Err, status.LeaseEnds = t.err(), n.progress.epoch
	} else if !n.leadsIn(t.proposer.Term) { // The fence is on its way.
		status.LeaseEnds = n.progress.epoch
	} else if err := n.disk.log.Status().Err; err != nil {
		status.Err = err
	}
	return status
}
