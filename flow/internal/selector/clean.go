package selector

import (
	"path"
	"slices"
	"strings"

	"touba/internal/lazy"
)

// A policy does not say which arguments are paths, so any string that a selector tests may be one. The
// arguments with these names hold commands or code, in which each word may be a path.
var programArguments = []string{"command", "cmd", "script", "code", "query", "sql"}

var (
	word       = lazy.Regexp(`[^\s;&|<>()'"]+`)
	urlParts   = lazy.Regexp(`(?s)^([A-Za-z][A-Za-z0-9+.-]+://[^/?#]*)([^?#]*)(.*)$`)
	encodedDot = strings.NewReplacer("%2e", ".", "%2E", ".")
)

// MayBeUnclean is a quick test of whether cleaning could change a string. If it returns false,
// cleaning would change nothing.
func MayBeUnclean(text string) bool {
	for i := 1; i < len(text); i++ {
		if pair := text[i-1 : i+1]; pair == "./" || pair == "//" || pair == "/." || pair == "%2" {
			return true
		}
	}
	return false
}

// cleanArgument resolves "." and ".." segments and doubled slashes in an argument, so that
// `/public/../hr` is not taken for a file in /public. With keepDot, a path that stays inside the
// current folder keeps its leading "./".
func cleanArgument(name, text string, keepDot bool) string {
	if slices.Contains(programArguments, name) {
		return word().ReplaceAllStringFunc(text, func(w string) string { return cleanPath(w, keepDot) })
	}
	return cleanPath(text, keepDot)
}

func cleanPath(text string, keepDot bool) string {
	if url := urlParts().FindStringSubmatch(text); url != nil {
		// A program that opens files reads a URL as a relative path, in which ".." can remove the
		// host.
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
