package core

import (
	"io"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// ScratchFile holds what waits for a client, outside memory: a half-read message, or the
// rest of one that its socket has not taken. A Write that fails leaves it as it was.
type ScratchFile interface {
	io.WriteCloser
	io.ReaderAt
	Size() int64
}

// NewScratchFile returns an empty file, or nil if the broker has no scratch folder. Writes
// fail once half of the temp limit is in use, which leaves the rest to queues.
func (b *Broker) NewScratchFile() ScratchFile {
	if b.shared.Scratch == nil {
		return nil
	}
	return limitedFile{b.shared.Scratch.NewFile(), b}
}

// CountWhileSpilling counts memory that no queue may be counting any more, while spill moves it to a scratch file.
// Queues then read no more back than the disk keeps up with.
func (b *Broker) CountWhileSpilling(bytes int, spill func()) {
	b.shared.Memory.Charge(int64(bytes))
	defer b.shared.Memory.Charge(-int64(bytes))
	spill()
}

type limitedFile struct {
	ScratchFile
	broker *Broker
}

func (f limitedFile) Write(data []byte) (int, error) {
	if b := f.broker; b.shared.Scratch.UsedBytes()+int64(len(data)) > b.Limits().TempBytes/2 {
		return 0, ErrNoSpace
	}
	return f.ScratchFile.Write(data)
}

// LeavesRoomToStore reports whether the store could still take the largest message if scratch files had so many more
// bytes. The file of a send ends only when the store takes its message, so such files could otherwise wait for one another.
//
// It does not ask the store while the scratch folder's disk has plenty: a store that lacks room
// then is on another. It asks for the room of all scratch files too, which the store may not have measured yet.
func (b *Broker) LeavesRoomToStore(bytes int64) bool {
	if b.shared.Scratch == nil {
		return true
	}
	const plenty = 8 // more times than any store writes a message
	largest := b.Limits().MessageBytes
	return (b.scratchDisk.usableBytes()-bytes)/plenty >= largest ||
		b.shared.HasRoom(storage.Need{Bytes: largest + bytes + b.shared.Scratch.UsedBytes(), Queues: 1})
}

type scratchDisk struct {
	dir   string
	space func(dir string) (vfs.Space, error)
}

// usableBytes is not above 0 if the disk cannot tell.
func (d scratchDisk) usableBytes() int64 {
	if d.space == nil {
		d.space = vfs.OS{}.Space
	}
	space, err := d.space(d.dir)
	if err != nil {
		return 0
	}
	return vfs.Usable(space.Free, space.Reserve(), false)
}
