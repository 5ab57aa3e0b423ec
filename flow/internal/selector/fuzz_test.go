package selector

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzSelector compares the matcher with regular expressions.
func FuzzSelector(f *testing.F) {
	f.Add(`title:Draft*|*a*b,space:legal`, "Draft 2")
	f.Add(`path:a\*\,\)\\\|*`, `a*,)\|b`)
	f.Fuzz(func(t *testing.T, text, value string) {
		selector, err := Parse(text)
		if err != nil || !utf8.ValidString(text) || !utf8.ValidString(value) {
			return
		}
		if !selector.Covers(selector) {
			t.Error("it does not cover itself")
		}
		for _, test := range selector.tests {
			for _, p := range test.alternatives {
				var pieces []string
				for _, piece := range p {
					pieces = append(pieces, regexp.QuoteMeta(piece))
				}
				if oracle, err := regexp.Compile(`(?s)^` + strings.Join(pieces, ".*") + `$`); err == nil && oracle.MatchString(value) != p.matches(value) {
					t.Errorf("%q and %s differ", p, oracle)
				}
			}
		}
	})
}

// FuzzCleanArgument checks that MayBeUnclean never misses a string that cleaning would change.
func FuzzCleanArgument(f *testing.F) {
	for _, seed := range []string{"a/../b//c/.", "cat ./x/../y; ls", "https://example.com/a/%2e%2e/b?c", "/hr/file"} {
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, keepDot bool) {
		for _, name := range []string{"path", "command"} {
			if cleaned := cleanArgument(name, text, keepDot); cleaned != text && !MayBeUnclean(text) {
				t.Errorf("the %s is taken for clean, and cleans to %q", name, cleaned)
			}
		}
	})
}
