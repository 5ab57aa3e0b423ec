package interp

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestContainsTextAgreesWithTheLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	// Texts that nearly repeat themselves are the hard ones.
	text := func(n int) string {
		b := []byte(strings.Repeat("aab", n)[:n])
		for range r.IntN(3) {
			b[r.IntN(n)] = 'b'
		}
		return string(b)
	}
	found := 0
	for range 2000 {
		whole, part := text(250+r.IntN(600)), text(250+r.IntN(50))
		want := strings.Contains(whole, part)
		if containsText(whole, part) != want {
			t.Fatalf("want %t for %q in %q", want, part, whole)
		}
		if want {
			found++
		}
	}
	if found < 200 || found > 1800 {
		t.Errorf("%d of 2000 were found, so one outcome is hardly tested", found)
	}
}
