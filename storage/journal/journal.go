// Package journal is the engine of the leveldb, kahadb, amq and jdbc-journal
// stores: a log of checksummed frames in numbered segment files, and an Index
// that says what is where. docs/internals/journal.md describes the formats and recovery.
//
// The log is the truth. What the store holds is three layers, newest first:
//
//	active  changes since the last checkpoint began, in memory
//	frozen  the changes that a checkpoint is writing, in memory
//	index   everything before that
//
// The parts call only those below them:
//
//	engine        is the storage.Store, and starts and stops the rest
//	recovery      brings the index and the writer to the end of the log
//	maintainer    decides when to checkpoint and reclaim, on its own goroutine
//	reclaimer     deletes old segments, after moving what is live in them
//	snapshots     hands out views of the index, and knows which are open
//	reader        combines the layers
//	checkpointer  writes layers to the index, and rebuilds one that is damaged
//	writer        turns batches into frames that share a sync, on its own goroutine
//	state         is the layers in memory
//	disk          is the segment files
//	space         measures the disk, and keeps the spare and reserve files
//
// Invariants:
//   - A checkpoint covers only frames that are synced.
//   - Segments are numbered without gaps and are deleted oldest first, so a
//     remove never has to outlive the add that it cancels.
//   - A segment is deleted only after the checkpoint has passed it, and after copies
//     of all that is live in it, and a trim that names it, are synced. The log alone
//     can thus rebuild the index.
//   - Only the last segment can have a torn tail.
//
// Lock order: checkpointer.mu, writer.turn, then any one of the others. Neither
// state.mu nor disk.mu is held during I/O.
package journal

import (
	"cmp"
	"time"

	"github.com/ferrymq/ferry/storage/internal/folder"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	formatVersion   = 2
	minSegmentBytes = 1 << 10
	// closeTimeout bounds the last checkpoint, which only saves replay.
	closeTimeout = 10 * time.Second
)

// Options tune a journal. A field left zero has its default.
type Options struct {
	// SegmentBytes is the size of a segment file: 32 MiB.
	SegmentBytes int64
	// A checkpoint starts after CheckpointInterval (5 s), after CheckpointBytes of
	// log (two segments), or when CheckpointEntries changes are waiting in memory
	// (16,384, or twice that if the index holds bodies), whichever is first. More
	// may wait if they are spread over many queues.
	CheckpointInterval time.Duration
	CheckpointBytes    int64
	CheckpointEntries  int
	// CheckIndex has Open read the whole of a local index, and CheckJournal the whole
	// log. Without them, Open takes no longer for a deep backlog, and damage that it
	// does not see is found when it is read.
	CheckIndex, CheckJournal bool
	// FS replaces the operating system's file system, and with it the folder's
	// lock and marker.
	FS vfs.FS
}

func (o Options) withDefaults(kind Kind) Options {
	o.SegmentBytes = max(cmp.Or(o.SegmentBytes, 32<<20), minSegmentBytes)
	o.CheckpointInterval = cmp.Or(max(o.CheckpointInterval, 0), 5*time.Second)
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, 2*o.SegmentBytes)
	if kind.HoldsBodies {
		o.CheckpointEntries = cmp.Or(o.CheckpointEntries, 32<<10)
	}
	o.CheckpointEntries = cmp.Or(o.CheckpointEntries, 16<<10)
	if o.FS == nil {
		o.FS = vfs.OS{}
	}
	return o
}

// Kind is a kind of store that is built on the journal.
type Kind struct {
	// Name is the store's name in the folder's marker.
	Name string
	// SegmentPrefix starts the name of a segment: "db-" gives db-1.log.
	SegmentPrefix string
	// HoldsBodies says that the index takes over the messages themselves at a
	// checkpoint. The log then keeps nothing older, and cannot rebuild the index.
	HoldsBodies bool
	// Grace is how long a routine checkpoint waits for consumers, so that an index
	// that holds bodies is also spared the messages in flight when it began.
	Grace time.Duration
	// NewIndex is called once the folder is locked. With readOnly the index is
	// only loaded and read, and must change nothing.
	NewIndex func(fs vfs.FS, dir string, readOnly bool) Index
}

// FindActiveMQ returns the folder, dir or one below it, that holds ActiveMQ's own
// data, or "". Open makes this check of the store's folder only.
func FindActiveMQ(dir string) (path string) { return folder.FindActiveMQ(dir, true) }
