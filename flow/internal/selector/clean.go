package selector

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Any text that a selector tests may be a path, since nothing says which are.
// These arguments hold a program's text, in which each word may be one.
var programArguments = []string{"command", "cmd", "script", "code", "query", "sql"}

var (
	word       = regexp.MustCompile(`[^\s;&|<>()'"]+`)
	urlParts   = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]+://[^/?#]*)([^?#]*)(.*)$`)
	encodedDot = strings.NewReplacer("%2e", ".", "%2E", ".")
)

// MayBeUnclean is false for most texts that cleaning would leave alone, and for no other.
func MayBeUnclean(text string) bool {
	for i := 1; i < len(text); i++ {
		if pair := text[i-1 : i+1]; pair == "./" || pair == "//" || pair == "/." || pair == "%2" {
			return true
		}
	}
	return false
}

// cleanArgument resolves the "." and ".." segments and the doubled slashes in
// an argument. With keepDot, a leading "./" stays on a path that stays below it.
func cleanArgument(name, text string, keepDot bool) string {
	if slices.Contains(programArguments, name) {
		return word.ReplaceAllStringFunc(text, func(w string) string { return cleanPath(w, keepDot) })
	}
	return cleanPath(text, keepDot)
}

func cleanPath(text string, keepDot bool) string {
	if url := urlParts.FindStringSubmatch(text); url != nil {
		// To a program that opens files, a URL is a relative path, which can climb out of its host.
		if whole := path.Clean(text); !strings.HasPrefix(whole, path.Clean(url[1])) {
			return whole
		}
		return url[1] + cleanPath(encodedDot.Replace(url[2]), false) + url[3]
	}
	if !strings.Contains(text, "/") {
		return text
	}
	cleaned := path.Clean(text)
	if keepDot && strings.HasPrefix(text, "./") && cleaned != "." && cleaned != ".." && !strings.HasPrefix(cleaned, "../") {
		cleaned = "./" + cleaned
	}
	if (strings.HasSuffix(text, "/") || strings.HasSuffix(text, "/.")) && cleaned != "/" {
		cleaned += "/"
	}
	return cleaned
}
