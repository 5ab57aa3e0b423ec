package jsonenc

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/lazy"
)

// scalar matches a string, with the colon after it if it is a key, or a number.
var scalar = lazy.Regexp(`"(?:[^"\\]|\\.)*"(?:\s*:)?|-?[0-9][0-9.eE+-]*`)

// IsDocument reports whether a text is a JSON object, array or string.
func IsDocument(text string) bool {
	trimmed := strings.TrimSpace(text)
	return trimmed != "" && strings.ContainsAny(trimmed[:1], `{["`) &&
		jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// ReplaceScalars passes each key, string and number of a valid JSON document to
// replace, in decoded form and with the key that it stands under. A changed value
// is written as a string, and all other bytes stay as they are.
func ReplaceScalars(document string, replace func(key, text string) string) string {
	var lastKey string
	return scalar().ReplaceAllStringFunc(document, func(token string) string {
		literal := strings.TrimRight(token, ": \t\r\n")
		text, under := literal, lastKey
		if literal[0] == '"' {
			_ = json.Unmarshal([]byte(literal), &text, jsontext.AllowInvalidUTF8(true)) // The document is valid.
		}
		if isKey := literal != token; isKey {
			lastKey, under = text, ""
		}
		replaced := replace(under, text)
		if replaced == text {
			return token
		}
		return Text(replaced) + token[len(literal):]
	})
}
