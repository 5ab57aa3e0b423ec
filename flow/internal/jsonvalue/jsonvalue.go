// Package jsonvalue decodes and encodes JSON without changing its numbers.
//
// A decoded value is nil, a bool, a string, a [Number], a []any or a
// map[string]any. Decoding is strict, so that a policy and a tool cannot read
// the same bytes as two different values.
package jsonvalue

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/jsonenc"
)

const maxDepth = 100

// A Number is the text of a JSON number. It is not converted to a float64,
// which could round two long account numbers to the same value.
type Number string

// MarshalJSON writes the number as it was read.
func (n Number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// UnmarshalJSON keeps a number's text, and refuses any other value.
func (n *Number) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() != '0' {
		return errors.New("it is not a number")
	}
	*n = Number(data)
	return nil
}

// Encode returns the JSON of a value, with its keys sorted. The digests in
// stored guard states are hashes of these bytes, so the options must not change.
func Encode(value any) []byte {
	return jsonenc.Must(value, json.FormatNilSliceAsNull(true), jsontext.EscapeForJS(true))
}

// Decode reads exactly one JSON value. It refuses a repeated key, because
// parsers disagree on which of the values counts.
func Decode(data []byte) (any, error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(data))
	value, err := decodeValue(decoder)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more text after the value")
	}
	return value, nil
}

func decodeValue(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	if d.StackDepth() > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		list := []any{}
		for d.PeekKind() != ']' {
			item, err := decodeValue(d)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = d.ReadToken()
		return list, err
	case '{':
		object := map[string]any{}
		for d.PeekKind() != '}' {
			token, err = d.ReadToken()
			if err != nil {
				return nil, err
			}
			key := token.String()
			object[key], err = decodeValue(d)
			if err != nil {
				return nil, err
			}
		}
		_, err = d.ReadToken()
		return object, err
	}
	return nil, nil
}
