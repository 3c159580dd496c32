package cursors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// ErrSpill marks the error of a job that could not write to the scratch area.
// Its entries stay in memory.
var ErrSpill = errors.New("spill messages")

// block is a run of spilled entries. Each is, in little-endian:
//
//	seq u64, due i64, data size u32, note size u32, priority u8, stored u8, data, note
type block struct {
	file     *os.File
	slot     int64
	size     int
	count    int
	checksum uint32
	// due is the earliest of its entries'.
	due int64
}

const (
	spilledHeaderBytes = 26
	maxPooledBytes     = 1 << 20
)

func (b block) offset() int64 { return b.slot * slotBytes(classOf(b.size)) }

func (s *Scratch) recycle(buffer *[]byte) {
	if cap(*buffer) <= maxPooledBytes {
		s.buffers.Put(buffer)
	}
}

// write returns a block of old, which may be zero, and then entries. If it fails,
// old is as it was; otherwise the new block replaces it.
func (s *Scratch) write(old block, entries []Entry) (block, error) {
	buffer := s.buffers.Get().(*[]byte)
	defer s.recycle(buffer)
	b := old
	data := slices.Grow((*buffer)[:0], old.size)[:old.size]
	for i := range entries {
		data = appendSpilled(data, &entries[i])
		b.due = earliest(b.due, entries[i].Due)
	}
	*buffer, b.size, b.count = data, len(data), old.count+len(entries)
	b.checksum = crc32.Update(old.checksum, crc32.IEEETable, data[old.size:])

	var err error
	if old.count > 0 && classOf(b.size) == classOf(old.size) {
		if _, err = b.file.WriteAt(data[old.size:], b.offset()+int64(old.size)); err == nil {
			s.used.Add(int64(b.size - old.size))
		}
	} else {
		err = s.writeAfresh(old, &b, data)
	}
	if vfs.IsFull(err) {
		s.shortOf.Store(slotBytes(classOf(b.size)))
	}
	if err != nil {
		return block{}, fmt.Errorf("%w: %w", ErrSpill, err)
	}
	return b, nil
}

// writeAfresh gives b a slot of its own. data starts with room for what old has.
func (s *Scratch) writeAfresh(old block, b *block, data []byte) (err error) {
	if old.count > 0 {
		if _, err := old.file.ReadAt(data[:old.size], old.offset()); err != nil {
			return err
		}
	}
	if b.file, b.slot, err = s.allocate(classOf(b.size)); err != nil {
		return err
	}
	s.used.Add(int64(b.size))
	if _, err := b.file.WriteAt(data, b.offset()); err != nil {
		s.free(*b)
		return err
	}
	if old.count > 0 {
		s.free(old)
	}
	return nil
}

func appendSpilled(dst []byte, e *Entry) []byte {
	var stored byte
	if e.Stored {
		stored = 1
	}
	dst = binary.LittleEndian.AppendUint64(dst, uint64(e.Seq))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(e.Due))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(e.Data)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(e.Note)))
	return append(append(append(dst, e.Priority, stored), e.Data...), e.Note...)
}

// read appends a block's entries to into. Each gets bytes of its own, so that
// one which lingers pins no others.
func (s *Scratch) read(b block, into []Entry) ([]Entry, error) {
	buffer := s.buffers.Get().(*[]byte)
	defer s.recycle(buffer)
	data := slices.Grow((*buffer)[:0], b.size)[:b.size]
	*buffer = data
	if _, err := b.file.ReadAt(data, b.offset()); err != nil {
		return nil, fmt.Errorf("read spilled messages: %w", err)
	}
	if crc32.ChecksumIEEE(data) != b.checksum {
		return nil, fmt.Errorf("read spilled messages: %s is damaged at offset %d", b.file.Name(), b.offset())
	}
	into = slices.Grow(into, b.count)
	for len(data) > 0 {
		noteAt := spilledHeaderBytes + int(binary.LittleEndian.Uint32(data[16:]))
		end := noteAt + int(binary.LittleEndian.Uint32(data[20:]))
		e := Entry{
			Seq: storage.Seq(binary.LittleEndian.Uint64(data)), Due: int64(binary.LittleEndian.Uint64(data[8:])),
			Priority: data[24], Stored: data[25] == 1, Data: bytes.Clone(data[spilledHeaderBytes:noteAt]),
		}
		if end > noteAt {
			e.Note = bytes.Clone(data[noteAt:end])
		}
		into, data = append(into, e), data[end:]
	}
	return into, nil
}
