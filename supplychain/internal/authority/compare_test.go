package authority

import (
	"slices"
	"strings"
	"testing"
)

func TestRankOfWildcardHosts(t *testing.T) {
	record := func(hosts string) Record {
		return convert[Record](Record{"tool:main/Fetch": {"hosts": strings.Fields(hosts)}})
	}
	for _, c := range []struct {
		was, now string
		widens   bool
	}{
		{"*:443 *:80", "*:443", false},
		{"*:443", "api.example.com:443 *.example.com:443", false},
		{anyAddress, "*:443 *:80", false},
		{"api.example.com:443", "*:443", true},
		{"*.example.com:443", "*:443", true},
		{"*:443", "*:8443", true},
		{"*:443", "api.example.com:8443", true},
		{"*:443", "127.0.0.1:443", true},
		{"*:443", "[::1]:443", true},
		{"*:443 *:80", anyAddress, true},
	} {
		changes := Compare(record(c.was), record(c.now))
		if slices.ContainsFunc(changes, func(c Change) bool { return c.Widens }) != c.widens {
			t.Errorf("from %s to %s: %v", c.was, c.now, changes)
		}
	}
}
