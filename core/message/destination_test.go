package message

import "testing"

func TestParseDestination(t *testing.T) {
	for _, c := range []struct {
		text     string
		want     Destination
		prefixed bool
	}{
		{"queue://a.b", Destination{Queue, "a.b"}, true},
		{"topic://queue://x", Destination{Topic, "queue://x"}, true},
		{"temp-queue://1", Destination{TempQueue, "1"}, true},
		{"temp-topic://1", Destination{TempTopic, "1"}, true},
		{"orders", Destination{Queue, "orders"}, false},
		{"http://x", Destination{Queue, "http://x"}, false},
		{"/topic/x", Destination{Queue, "/topic/x"}, false},
	} {
		got, prefixed := ParseDestination(c.text)
		if got != c.want || prefixed != c.prefixed || prefixed && got.String() != c.text {
			t.Errorf("%s: got %v, %t", c.text, got, prefixed)
		}
	}
}

func TestParseAnyDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"/queue/a/b": {Queue, "a/b"}, "/topic/x": {Topic, "x"}, "topic://x": {Topic, "x"}, "x": {Queue, "x"}, "/topics/x": {Queue, "/topics/x"},
	} {
		check(t, text, ParseAnyDestination(text), want)
	}
}
