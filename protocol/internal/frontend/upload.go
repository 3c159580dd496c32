package frontend

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/protocol/internal/pieces"
)

// An upload is a message that is half read. It stays in memory while the core has that to
// spare and its client keeps up, and otherwise moves to a scratch file. Reading pauses only
// for memory to join a whole message in, which depends on no client, or with no room in a file.
//
// Behind parked work an upload counts as parked, and asks for no memory. Reading may pause
// there for as long as a destination is full, and would keep that memory from others.

const (
	// unreservedBytes is how much of uploads a connection may hold without asking.
	unreservedBytes = 64 << 10
	// UploadPatience is how long a connection's uploads may keep what they have reserved.
	UploadPatience = 5 * time.Second
)

// uploads are those of a connection.
type uploads struct {
	lanes map[*Lane]struct{} // that have gathered something
	// Of their bytes in memory, behindBytes are behind parked work, and firstBytes are not.
	firstBytes, behindBytes int
	gatheredBytes           int
	reservedBytes           int
	// timer runs while anything is reserved, and sets overdue.
	timer   *time.Timer
	overdue atomic.Bool
	// awaitsMemory says that reading is paused for a reservation.
	awaitsMemory bool
}

// upload is that of a lane. Its bytes are those in file, and then those in pieces.
type upload struct {
	file   core.ScratchFile
	pieces pieces.List
	// gathered counts both, and buffered is what the front-end holds of the message itself.
	gathered, buffered int
	// These are its parts of firstBytes and behindBytes.
	first, behind int
}

// Gathered counts the bytes of all lanes' uploads.
func (in *Intake) Gathered() int { return in.gatheredBytes }

// Gathered counts the bytes that Gather has taken for the lane's upload.
func (l *Lane) Gathered() int { return l.gathered }

func (l *Lane) recount() {
	in, first, behind := l.intake, l.pieces.Len()+l.buffered, 0
	if l.IsBlocked() {
		first, behind = 0, first
	}
	in.firstBytes, in.behindBytes = in.firstBytes+first-l.first, in.behindBytes+behind-l.behind
	l.first, l.behind = first, behind
}

// Buffer says how much of the upload the front-end keeps in its read buffer.
// If it reports false, the front-end must Gather what it can of that, even nothing.
func (l *Lane) Buffer(bytes int) bool {
	l.buffered = bytes
	l.recount()
	return l.IsBlocked() || l.tryReserve()
}

// Gather adds a copy of data, which Buffer may have counted, to the upload. It may pause, and so Flush.
func (l *Lane) Gather(data []byte) error {
	in := l.intake
	if in.lanes == nil {
		in.lanes = make(map[*Lane]struct{})
	}
	in.lanes[l] = struct{}{}
	l.pieces.Add(data)
	l.gathered, l.buffered, in.gatheredBytes = l.gathered+len(data), max(l.buffered-len(data), 0), in.gatheredBytes+len(data)
	if l.recount(); l.IsBlocked() || l.tryReserve() {
		return nil
	}
	in.spill()
	in.release()
	return in.awaitMemory()
}

// Join returns the upload and then last, as buffer[at:]: see pieces.List.Join. It may pause, and so Flush.
// The memory stays reserved until Drop, which is to follow once the core has been offered the message.
func (l *Lane) Join(headBytes int, last []byte) (buffer []byte, at int, err error) {
	delete(l.intake.lanes, l) // Nothing more of it is to be spilled.
	inFile := l.gathered - l.pieces.Len()
	l.buffered = inFile
	if l.recount(); inFile > 0 {
		if err := l.intake.awaitMemory(); err != nil {
			return nil, 0, err
		}
	}
	l.buffered = l.gathered
	if buffer, at = l.pieces.Join(headBytes, inFile, last); inFile > 0 {
		if _, err := l.file.ReadAt(buffer[at:at+inFile], 0); err != nil {
			return nil, 0, fmt.Errorf("read a message back from the scratch folder: %w", err)
		}
	}
	return buffer, at, nil
}

// Drop ends the lane's upload, if it has one.
func (l *Lane) Drop() {
	if l.gathered+l.buffered > 0 || l.file != nil {
		l.drop()
	}
}

func (l *Lane) drop() {
	in := l.intake
	if l.pieces.Drop(); l.file != nil {
		_ = l.file.Close() // It cannot fail.
	}
	delete(in.lanes, l)
	in.gatheredBytes -= l.gathered
	l.file, l.gathered, l.buffered = nil, 0, 0
	l.recount()
	in.release()
}

// DropUploads is for a connection whose input has ended.
func (in *Intake) DropUploads() {
	for l := range in.lanes {
		l.drop()
	}
	in.firstBytes = 0
	in.release()
}

func (in *Intake) shortfall() int { return in.firstBytes - unreservedBytes - in.reservedBytes }

// tryReserve does not bring an upload back into memory once it has a file.
func (l *Lane) tryReserve() bool {
	in := l.intake
	if in.overdue.Load() {
		return false
	}
	bytes := in.shortfall()
	return bytes <= 0 || l.gathered == l.pieces.Len() && in.noteReserved(in.conn.Session.TryReserve(bytes), bytes)
}

func (in *Intake) awaitMemory() error {
	reserve := func() bool {
		bytes := in.shortfall()
		return bytes <= 0 || in.noteReserved(in.conn.Session.Reserve(bytes), bytes)
	}
	if reserve() {
		return nil
	}
	in.awaitsMemory = true
	err := in.conn.pauseUntil(reserve)
	if in.awaitsMemory = false; in.timer != nil { // The time that has passed was not the client's.
		in.timer.Reset(UploadPatience)
		in.overdue.Store(false)
	}
	return err
}

func (in *Intake) noteReserved(granted bool, bytes int) bool {
	if !granted {
		return false
	}
	if in.reservedBytes == 0 {
		in.timer = time.AfterFunc(UploadPatience, func() {
			in.overdue.Store(true)
			in.conn.Socket.Resume()
		})
	}
	in.reservedBytes += bytes
	return true
}

// release gives back what is reserved and no longer needed.
func (in *Intake) release() {
	if spare := min(-in.shortfall(), in.reservedBytes); spare > 0 {
		in.conn.Session.Release(spare)
		in.reservedBytes -= spare
	}
	if in.reservedBytes == 0 && in.timer != nil {
		in.timer.Stop()
		in.timer = nil
		in.overdue.Store(false)
	}
}

// spill moves what it can. The rest stays in memory. On a small disk, the uploads of a client that keeps up
// take turns in memory, and only those of a slow one may take the room that the store needs.
func (in *Intake) spill() {
	isSlow := in.overdue.Load() && !in.awaitsMemory
	for l := range in.lanes {
		if l.IsBlocked() || l.pieces.Len() == 0 {
			continue
		}
		if !isSlow && !in.conn.Broker.LeavesRoomToStore(int64(l.pieces.Len())) {
			return
		}
		if l.file == nil {
			l.file = in.conn.Broker.NewScratchFile()
		}
		if l.file == nil || l.pieces.MoveTo(l.file) != nil {
			l.recount()
			return
		}
		l.recount()
	}
}
