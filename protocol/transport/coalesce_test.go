package transport

import (
	"bytes"
	"io"
	"net"
	"slices"
	"testing"
	"time"
)

func TestReadsAreDelayedOnlyInAFastStreamOfFramesThatCanWait(t *testing.T) {
	const urgent = -1
	for name, c := range map[string]struct {
		// reads are how many frames that can wait each brings, after all but two of a stream's reads.
		reads []int
		want  string
	}{
		"a stream":                        {[]int{1, 1, 3, 50}, "-ddd"},
		"a stream that slows":             {[]int{1, 1, 2, 200}, "-d--"},
		"a stream that stops":             {[]int{1, 1, 0, 0}, "-d--"},
		"a frame that cannot wait":        {[]int{1, 1, urgent, 1}, "-d--"},
		"a client that uses its prefetch": {[]int{60, 60, AmplePrefetch, 60, 60, 60, 60, 60}, "-d------"},
	} {
		var co coalescer
		read := func(frames int) string {
			for range max(frames, -frames) {
				co.note(frames != urgent)
			}
			return map[bool]string{true: "d", false: "-"}[co.takeDelay()]
		}
		for range streamReads - 2 {
			if read(1) == "d" {
				t.Fatal("a short run is delayed")
			}
		}
		got := ""
		for _, frames := range c.reads {
			got += read(frames)
		}
		if got != c.want {
			t.Errorf("%s: the delays are %s, want %s", name, got, c.want)
		}
	}
}

func TestOneByteIsHeardAfterAStreamHasStopped(t *testing.T) {
	f := start(t, Options{Protocols: only(STOMP, func(c *Conn) {
		c.LoggedIn()
		out := new(frames)
		c.SetSource(out)
		for data, err := c.Read(0); err == nil; data, err = c.Read(0) {
			for range data {
				c.NoteFrame(true)
			}
			out.add(bytes.Clone(data))
			c.Consume(len(data))
			c.Wake(true)
		}
	})})
	client, err := net.Dial("tcp", f.listen())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close() //nolint:errcheck // The echoes are all that counts.
	_ = client.SetDeadline(time.Now().Add(time.Minute))
	for range 5 { // Some come during a delay, and some after the handler has gone back to waiting.
		for _, size := range append(slices.Repeat([]int{16}, streamReads), 1, 1, 1) {
			_, _ = client.Write(make([]byte, size)) // A failure shows in the reading.
			if _, err := io.ReadFull(client, make([]byte, size)); err != nil {
				t.Fatal(err)
			}
		}
	}
}
