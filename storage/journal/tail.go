package journal

import (
	"github.com/ferrymq/ferry/storage/vfs"
)

// tail is the segment being written. It keeps every byte that is not yet synced,
// because after a failure the only safe course is to write them all again.
type tail struct {
	header segmentHeader
	file   vfs.File
	synced int64
	// The bytes after synced are buf, with large spliced in.
	buf   []byte
	large []insert
	end   cursor // of the last complete frame
}

// insert is data that belongs before buf[at].
type insert struct {
	at   int
	data []byte
}

// cursor is a place in the file and the same place in a tail's buf and large.
type cursor struct {
	offset     int64
	buf, large int
}

func (t *tail) start(header segmentHeader, file vfs.File, offset int64) {
	t.header, t.file, t.synced, t.end = header, file, offset, cursor{offset: offset}
}

func (t *tail) unsynced() int64 { return t.end.offset - t.synced }

func (t *tail) bytesFrom(c cursor) int64 {
	n := int64(len(t.buf) - c.buf)
	for _, in := range t.large[c.large:] {
		n += int64(len(in.data))
	}
	return n
}

func (t *tail) writeFrom(c cursor) error {
	for _, in := range t.large[c.large:] {
		for _, piece := range [...][]byte{t.buf[c.buf:in.at], in.data} {
			if _, err := t.file.WriteAt(piece, c.offset); err != nil {
				return err
			}
			c.offset += int64(len(piece))
		}
		c.buf = in.at
	}
	_, err := t.file.WriteAt(t.buf[c.buf:], c.offset)
	return err
}

func (t *tail) sync() error {
	if err := t.file.Sync(); err != nil {
		return err
	}
	clear(t.large)
	t.buf, t.large = t.buf[:0], t.large[:0]
	if cap(t.buf) > 2*maxUnsyncedBytes {
		t.buf = nil // a huge transaction has passed
	}
	t.synced, t.end = t.end.offset, cursor{offset: t.end.offset}
	return nil
}

// rewrite recovers from a failed write or sync. The kernel may have marked the
// failed pages clean, so that another sync alone would succeed and save nothing.
func (t *tail) rewrite(d *disk) error {
	_ = t.close() // it has failed already
	file, err := d.fs.Edit(d.path(t.header.number))
	if err != nil {
		return err
	}
	t.file = file
	if err := t.writeFrom(cursor{offset: t.synced}); err != nil {
		return err
	}
	return t.sync()
}

func (t *tail) close() error {
	file := t.file
	if file == nil {
		return nil
	}
	t.file = nil
	return file.Close()
}
