package producers

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage/memory"
)

// maker returns a function that makes a new producer at each call.
func maker(t *testing.T) func() *core.Producer {
	store := memory.New()
	broker, err := core.Open(core.Options{Store: store, Settings: policy.DefaultSettings()})
	if err != nil {
		t.Fatal(err)
	}
	session, err := broker.Connect(core.ClientInfo{}, idleClient{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(session.Close(), broker.Close(), store.Close()); err != nil {
			t.Error(err)
		}
	})
	return func() *core.Producer {
		producer, err := session.Producer(message.Destination{Name: "q"})
		if err != nil {
			t.Fatal(err)
		}
		return producer
	}
}

type idleClient struct{ core.Client }

func (idleClient) Wake(bool) {}

func TestGetFollowsPutAndRemove(t *testing.T) {
	var c Cache
	newProducer := maker(t)
	a, b, newer := newProducer(), newProducer(), newProducer()
	c.Put("a", a)
	c.Put("b", b)
	if c.Get("a") != a || c.Get("b") != b || c.Get("c") != nil {
		t.Fatal("Get does not return what was put")
	}
	c.Put("a", newer)
	c.Remove("b")
	if c.Get("a") != newer || c.Get("b") != nil || c.keyBytes != 1 {
		t.Fatal("Get returns what was replaced or removed")
	}
}

func TestCacheIsBoundedByCountAndByBytes(t *testing.T) {
	newProducer := maker(t)
	for _, padding := range []string{"", strings.Repeat("x", 1000)} {
		var c Cache
		for i := range maxEntries + 10 {
			key, producer := strconv.Itoa(i)+padding, newProducer()
			c.Put(key, producer)
			if c.Get(key) != producer || len(c.entries) > maxEntries || c.keyBytes > maxKeyBytes {
				t.Fatalf("after %d puts it has %d entries and %d bytes of keys", i+1, len(c.entries), c.keyBytes)
			}
		}
	}
}
