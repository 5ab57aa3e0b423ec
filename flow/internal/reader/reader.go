// Package reader parses the name of a single reader.
package reader

import "strings"

// Canonical puts the domain of an e-mail address in lower case. Only
// ASCII changes, so that no other letter can pass for one of its own.
func Canonical(reader string) string {
	at := strings.LastIndexByte(reader, '@')
	upper := func(r rune) bool { return 'A' <= r && r <= 'Z' }
	if at <= 0 || !strings.ContainsFunc(reader[at:], upper) || Provider(reader) != "" {
		return reader
	}
	return reader[:at] + strings.Map(func(r rune) rune {
		if upper(r) {
			return r + 'a' - 'A'
		}
		return r
	}, reader[at:])
}

// Provider returns the prefix of a reader written `provider:id`, or "".
func Provider(reader string) string {
	if i := strings.IndexByte(reader, ':'); i > 0 && !strings.Contains(reader[:i], "@") {
		return reader[:i]
	}
	return ""
}
