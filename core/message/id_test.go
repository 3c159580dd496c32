package message

import (
	"math"
	"strconv"
	"testing"
)

func fromProducer(producer uint64) Message {
	m := new(Builder).Build()
	m.SetOrigin(producer, 0)
	return m
}

func TestAnIDHasItsProducerInBase36(t *testing.T) {
	for _, producer := range []uint64{0, 9, 10, 35, 36, 36*36 - 1, 36 * 36, 1 << 60, math.MaxUint64} {
		if got, want := fromProducer(producer).ID(), "ID-"+strconv.FormatUint(producer, 36)+"-0"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkAppendID(b *testing.B) {
	m, buffer := fromProducer(1<<58), make([]byte, 0, 64)
	for b.Loop() {
		buffer = m.AppendID(buffer[:0])
	}
}
