package kahadb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"slices"
)

// bbolt trusts its pages: a wrong pointer can send it round in circles, and a
// wrong list of free pages makes it overwrite live ones. Its own check follows
// the same pointers. So the file's structure is checked here before bbolt sees it:
// the branches when it is opened, and before each write the leaves that bbolt may
// rewrite. A bad leaf that is only read gives a wrong value or a panic, and both
// are caught. Without a sound meta page, though, bbolt panics with its locks held
// and never answers again, so those are checked before every transaction.
//
// The layout is bbolt's format 2, in the machine's byte order:
//
//	page            | id 8 | flags 2 | count 2 | further pages 4 | ...
//	meta            | ... 32 | root 8 | ... 8 | free list 8 | pages 8 | transaction 8 | FNV-1a 8 |
//	branch element  | position 4 | key's length 4 | child 8 |
//	leaf element    | flags 4 | position 4 | key's length 4 | value's length 4 |
//	bucket's value  | root 8 | sequence 8 | its only leaf, if root is 0 |
const (
	pageBytes         = 4096
	pageHeaderBytes   = 16
	elementBytes      = 16
	bucketHeaderBytes = 16
	metaBytes         = 80

	metaRootAt, metaFreeAt, metaPagesAt, metaTransactionAt, metaSumAt = 32, 48, 56, 64, 72

	branchPage, leafPage, freeListPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
	// A free list with this count has its real count as its first element.
	longFreeList = 0xFFFF
)

var errBadTree = errors.New("its pages do not form a tree")

func uint16At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(b[at:])) }
func uint32At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(b[at:])) }
func uint64At(b []byte, at uint64) uint64 { return binary.NativeEndian.Uint64(b[at:]) }

// tree checks that every page has at most one use, and every element is in its page.
type tree struct {
	file *os.File
	used []bool
	// keys are those about to be written, ascending, or nil at the opening.
	keys [][]byte
}

// checkFile accepts a file that is missing or empty, which bbolt starts afresh.
func checkFile(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return err
	}
	return checkTree(file, nil)
}

func checkTree(file *os.File, keys [][]byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	t := tree{file: file, keys: keys}
	if err := t.check(uint64(info.Size()) / pageBytes); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return nil
}

// newestMeta returns the meta page that bbolt goes by.
func newestMeta(file *os.File) (meta []byte, err error) {
	for id := range int64(2) {
		m := make([]byte, metaBytes)
		if _, err := file.ReadAt(m, id*pageBytes); errors.Is(err, io.EOF) {
			return nil, errBadTree
		} else if err != nil {
			return nil, err
		}
		sum := fnv.New64a()
		_, _ = sum.Write(m[pageHeaderBytes:metaSumAt]) // it never fails
		if uint64At(m, 0) != uint64(id) {
			return nil, errBadTree
		}
		if sum.Sum64() == uint64At(m, metaSumAt) && (meta == nil || uint64At(m, metaTransactionAt) > uint64At(meta, metaTransactionAt)) {
			meta = m
		}
	}
	if meta == nil {
		return nil, errBadTree
	}
	return meta, nil
}

func (t *tree) check(filePages uint64) error {
	meta, err := newestMeta(t.file)
	if err != nil {
		return err
	}
	if uint64At(meta, metaPagesAt) > filePages {
		return errBadTree
	}
	t.used = make([]bool, uint64At(meta, metaPagesAt))
	if _, err := t.walk(uint64At(meta, metaRootAt), t.keys); err != nil {
		return err
	}
	return t.freeList(uint64At(meta, metaFreeAt))
}

func (t *tree) use(id uint64) bool {
	if id < 2 || id >= uint64(len(t.used)) || t.used[id] {
		return false
	}
	t.used[id] = true
	return true
}

// page reads a page with those that it runs on into.
func (t *tree) page(id uint64) ([]byte, error) {
	if !t.use(id) {
		return nil, errBadTree
	}
	page := make([]byte, pageBytes)
	if _, err := t.file.ReadAt(page, int64(id)*pageBytes); err != nil {
		return nil, err
	}
	further := uint32At(page, 12)
	for i := range further {
		if !t.use(id + 1 + i) {
			return nil, errBadTree
		}
	}
	if uint64At(page, 0) != id {
		return nil, errBadTree
	}
	if further == 0 {
		return page, nil
	}
	page = append(page, make([]byte, further*pageBytes)...)
	_, err := t.file.ReadAt(page[pageBytes:], int64(id+1)*pageBytes)
	return page, err
}

func (t *tree) walk(id uint64, keys [][]byte) (isLeaf bool, err error) {
	page, err := t.page(id)
	if err != nil {
		return false, err
	}
	return uint16At(page, 8) == leafPage, t.node(page, keys)
}

func (t *tree) node(page []byte, keys [][]byte) error {
	flags, count := uint16At(page, 8), uint16At(page, 10)
	switch {
	case pageHeaderBytes+count*elementBytes > uint64(len(page)):
		return errBadTree
	case flags == leafPage:
		return t.leaf(page, count)
	case flags == branchPage && count > 0:
		return t.branch(page, count, keys)
	}
	return errBadTree
}

// branch goes down to the children that keys fall in, and to their neighbours,
// with which bbolt may merge them. At the opening it goes down to every branch.
func (t *tree) branch(page []byte, count uint64, keys [][]byte) (err error) {
	starts := make([]int, count+2) // the first of keys that falls in each child
	for i := range count {
		at := pageHeaderBytes + i*elementBytes
		key := at + uint32At(page, at)
		keyEnd := key + uint32At(page, at+4)
		if keyEnd > uint64(len(page)) {
			return errBadTree
		}
		if i > 0 {
			starts[i], _ = slices.BinarySearchFunc(keys, page[key:keyEnd], bytes.Compare)
			starts[i] = max(starts[i], starts[i-1])
		}
	}
	starts[count], starts[count+1] = len(keys), len(keys)
	overLeaves := false
	for i := uint64(0); i < count && err == nil; i++ {
		child, near := uint64At(page, pageHeaderBytes+i*elementBytes+8), keys[starts[max(i, 1)-1]:starts[i+2]]
		if len(near) > 0 || t.keys == nil && !overLeaves {
			overLeaves, err = t.walk(child, near)
		} else if !t.use(child) {
			err = errBadTree
		}
	}
	return err
}

func (t *tree) leaf(page []byte, count uint64) (err error) {
	for i := uint64(0); i < count && err == nil; i++ {
		at := pageHeaderBytes + i*elementBytes
		value := at + uint32At(page, at+4) + uint32At(page, at+8)
		valueEnd := value + uint32At(page, at+12)
		if valueEnd > uint64(len(page)) {
			return errBadTree
		}
		if uint32At(page, at)&bucketElement != 0 {
			err = t.bucket(page[value:valueEnd])
		}
	}
	return err
}

func (t *tree) bucket(value []byte) error {
	switch {
	case len(value) == bucketHeaderBytes:
		_, err := t.walk(uint64At(value, 0), t.keys)
		return err
	case len(value) < bucketHeaderBytes+pageHeaderBytes || uint64At(value, 0) != 0:
		return errBadTree
	}
	return t.node(value[bucketHeaderBytes:], t.keys)
}

func (t *tree) freeList(id uint64) error {
	page, err := t.page(id)
	if err != nil {
		return err
	}
	count, ids := uint16At(page, 10), page[pageHeaderBytes:]
	if count == longFreeList {
		count, ids = uint64At(ids, 0), ids[8:]
	}
	if uint16At(page, 8) != freeListPage || count > uint64(len(ids)/8) {
		return errBadTree
	}
	for i := range count {
		if !t.use(uint64At(ids, 8*i)) {
			return errBadTree
		}
	}
	return nil
}
