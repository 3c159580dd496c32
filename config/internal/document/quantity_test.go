package document

import (
	"testing"
	"time"
)

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "104857600": 100 << 20, "1_000": 1000, "12 bytes": 12, "1b": 1, "512 kb": 512 << 10, "1mb": 1 << 20, " 1 GB ": 1 << 30,
		"1\u00a0GiB": 1 << 30, "256Mi": 256 << 20, "1.5m": 3 << 19, ".5k": 512, "2T": 2 << 40, "9223372036854775807": 1 << 60,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "mb", "-1", "1,5 mb", "1,024", "1 000", "1.5", "1e3", "1pb", "1 m b x", "NaN"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q is taken as %d", text, got)
		}
	}
}

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, "30 S": 30 * time.Second, "1.5h": 90 * time.Minute, "1h 30m": 90 * time.Minute,
		"5 minutes": 5 * time.Minute, "7 days": 7 * day, "2w": 14 * day,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "30", "s", "-1s", "1h30", "1,5s", "1 month", "99999999d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q is taken as %v", text, got)
		}
	}
}

func FuzzQuantitiesRoundTrip(f *testing.F) {
	for _, seed := range []string{"1.5 GiB", "1025", "1h30m", "36500d", "1.5ms"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil {
			if again, err := ParseSize(FormatSize(size)); size < 0 || again != size || err != nil {
				t.Errorf("%q is %d, then %d, %v", text, size, again, err)
			}
		}
		if d, err := ParseDuration(text); err == nil && d%time.Second == 0 {
			if again, err := ParseDuration(FormatDuration(d)); d < 0 || again != d || err != nil {
				t.Errorf("%q is %v, then %v, %v", text, d, again, err)
			}
		}
	})
}
