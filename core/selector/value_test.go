package selector

import (
	"math"
	"strconv"
	"strings"
	"testing"
)

func FuzzParseNumber(f *testing.F) {
	for _, s := range []string{"", "-", ".", "1e", "1e+", "+.5", "5.", "007", "1e308", "0.001e310", "1e-400", "1_0", "Inf",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want, err := strconv.ParseFloat(s, 64)
		decimal := err == nil && strings.Trim(s, "0123456789+-.eE") == ""
		switch got := parseNumber(s); {
		case got.isNumber() && (!decimal || got.float() != want):
			t.Fatalf("got %v, and strconv gives %v, %v", got.float(), want, err)
		case !got.isNumber() && decimal && math.Abs(want) > 1e-300 && math.Abs(want) < 1e290 && len(s) < 16:
			t.Fatalf("refused, and strconv gives %v", want)
		}
	})
}
