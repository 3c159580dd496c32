package cursors

import "testing"

func BenchmarkDirect(b *testing.B) {
	f := newFixture(b, Options{CacheBytes: 8 << 20, HighWaterBytes: 100 << 20})
	r, data := f.cursor.NewReader(nil), make([]byte, 1024)
	b.ReportAllocs()
	for b.Loop() {
		for range 64 {
			f.add(Entry{Data: data})
		}
		f.drain(r)
	}
}

func BenchmarkSpilled(b *testing.B) {
	f := newFixture(b, Options{Kind: File, CacheBytes: 1 << 20, HighWaterBytes: 1 << 20})
	r := f.cursor.NewReader(nil)
	b.SetBytes(10_000 * 1000)
	for b.Loop() {
		f.fill(10_000, false)
		f.drain(r)
	}
}
