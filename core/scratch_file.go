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
func (b *Broker) NewScratchFile() ScratchFile { return b.newScratchFile(false) }

// NewSendFile is NewScratchFile for a message that has yet to be sent. Such files end only when the store takes
// their messages, so a write also fails unless it leaves the store room for the largest. One can then always go next.
func (b *Broker) NewSendFile() ScratchFile { return b.newScratchFile(true) }

func (b *Broker) newScratchFile(forSend bool) ScratchFile {
	if b.shared.Scratch == nil {
		return nil
	}
	return limitedFile{b.shared.Scratch.NewFile(), b, forSend}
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
	broker  *Broker
	forSend bool
}

func (f limitedFile) Write(data []byte) (int, error) {
	b, bytes := f.broker, int64(len(data))
	if b.shared.Scratch.UsedBytes()+bytes > b.Limits().TempBytes/2 || f.forSend && !b.leavesRoomToStore(bytes) {
		return 0, ErrNoSpace
	}
	return f.ScratchFile.Write(data)
}

// leavesRoomToStore does not ask the store while the scratch folder's disk has plenty: a store that lacks
// room then is on another. It asks for the room of all scratch files too, which the store may not have measured yet.
func (b *Broker) leavesRoomToStore(bytes int64) bool {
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
