package files

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// ErrNotText is the error of [Text].
var ErrNotText = errors.New("it is not UTF-8 text (it may be UTF-16, Latin-1 or binary)")

// Text returns the text of a file, without the byte-order mark that some editors write.
// Beside [ErrNotText] it returns the bytes all the same, for a parser that can point at the first bad one.
//
// Text converts no other encoding. A lock pins a file's bytes and an audit bundle quotes them,
// so those bytes must be the text that a reviewer reads.
func Text(data []byte) ([]byte, error) {
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return text, ErrNotText
	}
	return text, nil
}
