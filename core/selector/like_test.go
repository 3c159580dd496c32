package selector

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(alphabet string) string {
		letters, word := []rune(alphabet), make([]rune, random.IntN(7))
		for i := range word {
			word[i] = letters[random.IntN(len(letters))]
		}
		return string(word)
	}
	translate := strings.NewReplacer("!!", "!", "!%", "%", "!_", "_", "%", ".*", "_", ".")
	for range 3000 {
		source := word("aaå%%__!")
		pattern, err := compileLike(source, '!')
		if err != nil {
			t.Fatal(err)
		}
		re := regexp.MustCompile("(?s)^" + translate.Replace(source) + "$")
		for range 30 {
			if s := word("aaaåå%_!\n"); pattern.matches(s) != re.MatchString(s) {
				t.Fatalf("%q LIKE %q is %t", s, source, pattern.matches(s))
			}
		}
	}
}

// BenchmarkLikeWorstCase has patterns on which a backtracking matcher takes exponential time.
func BenchmarkLikeWorstCase(b *testing.B) {
	s := strings.Repeat("a", 10_000)
	for name, source := range map[string]string{
		"percents":    strings.Repeat("%a", 1000) + "%b%",
		"underscores": "%" + strings.Repeat("a_", maxSearchedRun/2-1) + "b%",
	} {
		b.Run(name, func(b *testing.B) {
			pattern, err := compileLike(source, noEscape)
			if err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(len(s)))
			for b.Loop() {
				pattern.matches(s)
			}
		})
	}
}
