package cursors

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ferrymq/ferry/storage"
)

// Job is one bounded piece of I/O for a cursor: a load, a spill or a look at the
// store's time index. The owner gets it from NextJob under its lock, calls Run
// without the lock, and hands it to Finish under the lock again. It should then
// use its readers before it asks for the next.
//
// A cursor has one job at a time, and no entry leaves memory while it runs,
// other than by being removed.
type Job struct {
	task task
	// page is the one being loaded, if any.
	page *page
	// waiter is the reader that waits for it, and sweepAt the time of the expiry sweep that does.
	waiter  *Reader
	sweepAt int64
	// removed lists the stored entries removed meanwhile, which a read may have seen.
	removed []storage.Seq
	// settle makes the job wait until the store has caught up with the cursor.
	settle     bool
	readsStore bool
	backing    Backing
	budget     Budget
	err        error
}

// Budget is the memory that a job may fill.
type Budget interface {
	// Claim grants at least least bytes and at most most, or else none. It does not wait.
	Claim(least, most int) int
	// IsShort asks the job to read as little as it can.
	IsShort() bool
}

// MemoryError ends a job whose budget was too small. The job stays wanted, and needs so many Bytes.
type MemoryError struct{ Bytes int }

func (e *MemoryError) Error() string { return fmt.Sprintf("no memory to read %d bytes", e.Bytes) }

func (j *Job) claim(least, most int) (int, error) {
	granted := j.budget.Claim(least, most)
	if granted == 0 {
		return 0, &MemoryError{least}
	}
	return granted, nil
}

// readGranted makes a strict read of up to maxBytes, or of one record that is larger, with
// memory that it has claimed first. It reports whether a record was left for want of room.
func (j *Job) readGranted(maxBytes int, read func(maxBytes int) ([]storage.Record, error)) (records []storage.Record, more bool, err error) {
	for room, err := j.claim(min(maxBytes, frugalLoadBytes), maxBytes); ; {
		if err == nil {
			records, err = read(room)
		}
		n := len(records)
		switch {
		case err != nil:
			return nil, false, err
		case n == 0 || len(records[n-1].Data) == records[n-1].Size:
			return records, false, nil
		case n > 1:
			return records[:n-1], true, nil
		}
		room, err = j.claim(records[0].Size, records[0].Size)
	}
}

type task interface {
	run(j *Job) error
	// finish is called even if run failed, or the cursor has been closed.
	finish(c *Cursor, j *Job)
}

// NextJob brings the cursor within its limits as far as that needs no I/O, and
// returns the I/O that is wanted, if there is any and no job is running.
// Unless it may load, that is only what frees memory.
func (c *Cursor) NextJob(mayLoad bool) *Job {
	if c.job != nil || c.closed {
		return nil
	}
	job := c.trim()
	if job == nil {
		job = c.unloadJob()
	}
	if job == nil && mayLoad {
		job = c.nextLoad()
	}
	if job != nil {
		job.backing, c.job = c.backing, job
	}
	return job
}

// nextLoad serves the readers in line and the expiry sweep in turn.
func (c *Cursor) nextLoad() *Job {
	if c.sweepFirst = !c.sweepFirst; c.sweepFirst {
		if job := c.expiryJob(); job != nil {
			return job
		}
	}
	for c.line != nil {
		if job := c.serve(c.line); job != nil {
			return job
		}
	}
	return c.expiryJob()
}

// serve takes r out of the line, and returns the load that it needs, if any.
func (c *Cursor) serve(r *Reader) (job *Job) {
	r.leaveLine()
	switch {
	case r.loading:
		if r.loading = false; r.wantsAhead {
			r.joinLine()
		}
		if p := r.nextPage(r.lane); p != nil && p.isAway() {
			job = c.loadJob(&c.lanes[r.lane], p, r)
		} else if p != nil {
			job = c.restoreJob(r, p)
		}
		if job != nil {
			job.waiter = r
		}
	case r.wantsAhead:
		r.wantsAhead, job = false, c.aheadJob(r)
	}
	return job
}

// Loads reports whether the job brings anything into memory.
func (j *Job) Loads() bool {
	switch j.task.(type) {
	case *spill, *unload:
		return false
	default:
		return true
	}
}

// ReadsStore reports whether the job may have to wait for the store.
func (j *Job) ReadsStore() bool { return j.readsStore }

// Run does the job's I/O. What it claims is the owner's to give back after Finish.
func (j *Job) Run(budget Budget) {
	if j.budget = budget; j.settle {
		done := make(chan error, 1)
		j.backing.Store.Apply(&storage.Batch{Done: func(err error) { done <- err }})
		if j.err = <-done; j.err != nil {
			return
		}
	}
	j.err = j.task.run(j)
}

// Finish takes in the job's result. After an error nothing is lost, and the job
// is wanted again when a reader next needs it. After a MemoryError it is wanted
// at once, so that it is there when the owner has been granted its memory.
func (c *Cursor) Finish(j *Job) error {
	c.job = nil
	slices.Sort(j.removed)
	j.task.finish(c, j)
	if _, short := errors.AsType[*MemoryError](j.err); short {
		if c.expiry.now = max(c.expiry.now, j.sweepAt); j.waiter != nil {
			j.waiter.awaitLoad()
		}
	}
	return j.err
}

// isNews reports whether a record that the job read from the store is one that p lacks.
func (j *Job) isNews(p *page, seq storage.Seq) bool {
	_, wasRemoved := slices.BinarySearch(j.removed, seq)
	return !wasRemoved && p.find(seq) == nil
}

func (j *Job) entriesOf(records []storage.Record) ([]Entry, error) {
	entries := make([]Entry, len(records))
	for i := range records {
		if j.backing.Check != nil {
			if err := j.backing.Check(&records[i]); err != nil {
				return nil, fmt.Errorf("stored message %d: %w", records[i].Seq, err)
			}
		}
		entries[i] = entryOf(&records[i])
	}
	return entries, nil
}
