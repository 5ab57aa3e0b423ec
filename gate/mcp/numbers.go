package mcp

import (
	stdjson "encoding/json" // The jsonschema library takes an exact number only as this package's Number.
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/jsonenc"
	"touba/internal/strictjson"
)

// These options keep each number as it was written, so that a long id is not rounded on its way.
var (
	readNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *any) error {
		if dec.PeekKind() != '0' {
			return errors.ErrUnsupported
		}
		raw, err := dec.ReadValue()
		*into = stdjson.Number(raw)
		return err
	}))
	writeNumbers = json.WithMarshalers(json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return []byte(n), nil }))
)

// decodeExactly decodes strict JSON without rounding its numbers.
func decodeExactly(data []byte, into any) error { return json.Unmarshal(data, into, readNumbers) }

// encodeExactly is the inverse of decodeExactly.
func encodeExactly(value any) string {
	return jsonenc.Text(value, writeNumbers)
}

// withFloats turns the exact numbers in a value into the floats that the check of a type takes.
func withFloats(value any) (plain any) {
	_ = json.Unmarshal([]byte(encodeExactly(value)), &plain, strictjson.KeepFractions) // A failure leaves nil, which no type accepts.
	return plain
}
