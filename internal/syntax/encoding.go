package syntax

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"touba/internal/errcode"
)

const saveAsUTF8 = "save the file as UTF-8; in Windows PowerShell, write it with `Set-Content -Encoding utf8` and not with `>`"

// checkEncoding refuses a file that is not UTF-8 text. It also refuses a lone carriage return and the characters that
// change the direction of text, because they can make a reviewer see other code than the compiler does.
func checkEncoding(text string) *syntaxError {
	for i, r := range text {
		at := Span{i, i + 1}
		switch {
		case r == '\r' && !strings.HasPrefix(text[i:], "\r\n"):
			return errorf(at, "a carriage return (CR) without a line feed does not end a line").
				hintf("save the file with LF or CRLF line endings")
		case r == 0:
			return errorf(at, "the file holds a NUL byte, so it is binary data or is saved as UTF-16").hintf(saveAsUTF8)
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD"):
			return errorf(at, "the byte 0x%02X is not UTF-8; the file may be saved as UTF-16, Latin-1 or Windows-1252", text[i]).hintf(saveAsUTF8)
		case '\u202A' <= r && r <= '\u202E', '\u2066' <= r && r <= '\u2069':
			return errorf(at, "%U changes the direction of text, so that code can read differently from how it runs", r).
				as(errcode.SourceTextDirectionInvalid).
				hintf(`delete it; inside a string, write it as \u%04x`, r)
		}
	}
	return nil
}

// invalidCharacter explains a character that no token can start with.
func invalidCharacter(text string, offset int) *syntaxError {
	r, size := utf8.DecodeRuneInString(text[offset:])
	at := Span{offset, offset + size}
	switch {
	case strings.ContainsRune("“”„‘’«»", r):
		return errorf(at, "%c is a curly quote, as word processors and chat programs write them", r).
			hintf(`put text between straight double quotes: "like this"`)
	case r == '\'' || r == '`':
		return errorf(at, "text is written between double quotes, not between %c and %c", r, r).hintf(`write "like this"`)
	case r == '\\':
		return errorf(at, "a backslash does not continue a line").
			hintf("put the expression in parentheses; a line may break anywhere inside brackets")
	case strings.ContainsRune("–—−", r):
		return errorf(at, "%c (%U) is a typographic dash, not a minus sign", r, r).hintf("write `-`")
	case r == '\u00A0':
		return errorf(at, "this is a non-breaking space (U+00A0), as copied from a web page").hintf("replace it with a plain space")
	case unicode.IsLetter(r) || unicode.IsMark(r):
		return errorf(at, "a name cannot hold %c (%U)", r, r).
			hintf("names are made of a to z, A to Z, digits and `_`; any character is fine in text and in comments")
	case unicode.IsSpace(r) || !unicode.IsGraphic(r):
		return errorf(at, "there is an invisible character here (%U)", r).hintf("delete it, or replace it with a plain space")
	}
	return errorf(at, "%c (%U) means nothing outside text and comments", r, r).hintf("delete it, or put it between double quotes")
}
