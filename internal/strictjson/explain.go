package strictjson

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
)

const (
	whitespace  = " \t\r\n"
	curlyQuotes = "“”„‘’"
)

// explain turns the decoder's error into a message that names the likely mistake.
func (d *Document) explain(err error) *diag.Diagnostic {
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return d.errorAt(int(bad.ByteOffset), "this number is too large").Hintf("numbers must fit a 64-bit float")
	}
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return diag.Errorf(d.code, "%v", err).In(d.file)
	}
	offset, cause := min(int(bad.ByteOffset), len(d.data)), bad.Err.Error()
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return d.errorAt(offset, "the key %.80q is repeated", bad.JSONPointer.LastToken()).Hintf("keep one of the two")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return d.errorAt(len(bytes.TrimRight(d.data, whitespace)), "the JSON ends too early").Hintf("it is cut off, or a closing bracket or quote is missing")
	case strings.Contains(cause, "max depth"):
		return d.errorAt(offset, "it is nested too deeply").Hintf("flatten it")
	case strings.Contains(cause, "in string"), strings.Contains(cause, "escape"):
		return d.badString(offset, cause)
	}
	return d.invalidCharacter(offset, cause)
}

func (d *Document) badString(offset int, cause string) *diag.Diagnostic {
	// A string that a curly quote was meant to close runs on to the end of its line.
	before := bytes.TrimRight(d.data[:offset], whitespace+",]}")
	if r, size := utf8.DecodeLastRune(before); r == '”' && bytes.IndexAny(d.data[offset:], "\r\n") == 0 {
		return d.invalidCharacter(len(before)-size, cause)
	}
	return d.errorAt(offset, "%s", cause).Hintf(`close the string on its line; write a backslash as \\, a tab as \t and a line end as \n`)
}

func (d *Document) invalidCharacter(offset int, cause string) *diag.Diagnostic {
	rest := string(d.data[offset:])
	afterComma := strings.TrimLeft(strings.TrimPrefix(rest, ","), whitespace)
	r, size := utf8.DecodeRuneInString(rest)
	switch {
	case r == ',' && strings.IndexAny(afterComma, "}]") == 0:
		return d.errorAt(offset, "JSON allows no trailing comma").Hintf("remove this comma")
	case r == '#' || strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "/*"):
		return d.errorAt(offset, "JSON allows no comment").Hintf("remove the comment")
	case strings.ContainsRune(curlyQuotes, r):
		return d.errorAt(offset, "this is a curly quote").Hintf(`use the straight quote, "`)
	case r == '\'':
		return d.errorAt(offset, "JSON allows no single quotes").Hintf(`use double quotes, "`)
	case r == '\u00a0':
		return d.errorAt(offset, "this is a no-break space").Hintf("replace it with an ordinary space")
	case r == utf8.RuneError && size == 1, r == 0:
		return d.errorAt(offset, "this byte is not UTF-8 text; the file may be saved as UTF-16 or Latin-1").Hintf("save the file as UTF-8")
	case strings.HasPrefix(rest, "<<<<<<<"):
		return d.errorAt(offset, "this is the marker of a merge conflict").Hintf("finish the merge")
	case strings.HasPrefix(rest, "```"):
		return d.errorAt(offset, "this is the fence of a Markdown code block").Hintf("remove the fences around the JSON")
	case strings.Contains(cause, "after top-level value"):
		return d.errorAt(offset, "this stands after the end of the JSON").Hintf("remove it, or look above for a bracket that closes too early")
	case strings.ContainsRune(`"{[`, r) && strings.Contains(cause, "expecting ','"):
		return d.errorAt(offset, "a comma is missing before this").Hintf("separate members and elements with commas")
	case unicode.IsLetter(r):
		return d.errorAt(offset, "not valid JSON: %s", cause).
			Hintf("a text or a key is written in double quotes; the only bare words are `true`, `false` and `null`")
	}
	return d.errorAt(offset, "not valid JSON: %s", cause).Hintf("check the brackets, commas and colons up to here")
}
