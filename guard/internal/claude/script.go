package claude

import (
	"regexp"
	"strings"
)

// The client wraps a command of the Bash tool as
//
//	SET-UP && eval 'COMMAND' < /dev/null && pwd -P >| FILE
//
// The set-up loads the user's aliases and functions, which the sandbox does without.
const (
	evalWord = "eval "
	dirMark  = " && pwd -P >| "
)

var scriptEnd = regexp.MustCompile(`^(?: \\?< /dev/null)?` + regexp.QuoteMeta(dirMark))

// unwrap returns the command of such a script, and the file in which the client expects the working folder.
func unwrap(script string) (command, dirFile string, ok bool) {
	for before, rest, found := strings.Cut(script, evalWord); found; before, rest, found = strings.Cut(rest, evalWord) {
		if before != "" && !strings.HasSuffix(before, "&& ") {
			continue
		}
		command, after, ok := word(rest)
		end := scriptEnd.FindString(after)
		if !ok || end == "" {
			continue
		}
		if dirFile, after, ok = word(after[len(end):]); ok && after == "" {
			return command, dirFile, true
		}
	}
	return "", "", false
}

// word reads one word of the shell, with no expansion in it.
func word(text string) (value, rest string, ok bool) {
	var b strings.Builder
	var open byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == open && open != 0:
			open = 0
		case open == '\'':
			b.WriteByte(c)
		case c == '\\' && i+1 < len(text) && (open == 0 || strings.IndexByte("\"\\$`", text[i+1]) >= 0):
			i++
			b.WriteByte(text[i])
		case c == '$' || c == '`':
			return "", "", false
		case open == 0 && c == ' ':
			return b.String(), text[i:], true
		case open == 0 && (c == '\'' || c == '"'):
			open = c
		default:
			b.WriteByte(c)
		}
	}
	return b.String(), "", open == 0
}
