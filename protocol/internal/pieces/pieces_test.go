package pieces

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"
)

func TestJoinReturnsWhatWasAddedAndNothingOfEarlierLists(t *testing.T) {
	random, l := rand.NewChaCha8([32]byte{}), new(List)
	for _, size := range []int{pooledBytes + slabBytes + 1, pooledBytes, 5*pieceBytes + 1, 2 * pieceBytes, pieceBytes + 1, pieceBytes, pieceBytes - 1, 1, 0} {
		for _, step := range []int{1, 1000, pieceBytes, 3*pieceBytes + 1} {
			data := make([]byte, size)
			_, _ = random.Read(data) // it cannot fail
			for part := range slices.Chunk(data, step) {
				l.Add(part)
			}
			added := l.Len()
			if buffer, at := l.Join(10_000, []byte("last")); added != size || at < 10_000 || !bytes.Equal(buffer[at:], append(data, "last"...)) {
				t.Errorf("%d bytes, added %d at a time, came back changed", size, step)
			}
		}
	}
}

func TestAFewBytesTakeLittleMemory(t *testing.T) {
	var l List
	if l.Add([]byte("few")); cap(l.first) > 64 || l.rest != nil {
		t.Errorf("they take %d bytes and %d pieces", cap(l.first), len(l.rest))
	}
}

func TestGarbageMakesWayForAHugeMessage(t *testing.T) {
	var l List
	l.Add(make([]byte, 20<<20))
	runtime.GC()
	garbage := weak.Make(new([1 << 10]byte))
	if l.Join(0, nil); garbage.Value() != nil {
		t.Error("the garbage is still there")
	}
}
