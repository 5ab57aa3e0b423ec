// Package jsonenc encodes JSON the same way for the whole project. Map keys are
// sorted, so equal values give equal bytes, which digests and journals rely on.
package jsonenc

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// defaults replace invalid UTF-8 with U+FFFD instead of failing. File names and a
// process's output can hold any bytes, and must not prevent a record from being written.
var defaults = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

// Marshal returns a value as compact JSON. The options override the defaults.
func Marshal(value any, options ...json.Options) ([]byte, error) {
	return json.Marshal(value, append([]json.Options{defaults}, options...)...)
}

// Must is [Marshal] for values that always encode: the project's own types, and
// data that was decoded from JSON. It panics for any other, since going on with
// empty bytes would give different values the same digest.
func Must(value any, options ...json.Options) []byte {
	// Replacing invalid UTF-8 can make two keys equal, and that must not become a panic.
	data, err := Marshal(value, append([]json.Options{jsontext.AllowDuplicateNames(true)}, options...)...)
	if err != nil {
		panic(err)
	}
	return data
}

// Text is [Must] as a string.
func Text(value any, options ...json.Options) string { return string(Must(value, options...)) }

// Canonical returns a value in the canonical form of RFC 8785, which a program
// in another language can reproduce to check a digest.
func Canonical(value any, options ...json.Options) (jsontext.Value, error) {
	data, err := Marshal(value, options...)
	if err != nil {
		return nil, err
	}
	text := jsontext.Value(data)
	err = text.Canonicalize()
	return text, err
}
