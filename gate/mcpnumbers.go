package gate

import (
	"bytes"
	stdjson "encoding/json"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/jsonenc"
	"touba/internal/strictjson"
)

// decodeExactly decodes strict JSON. Numbers keep their spelling, so that a long one is not rounded on its way.
func decodeExactly(data []byte, into any) error {
	if !jsontext.Value(data).IsValid() {
		return errors.New("it is not JSON")
	}
	decoder := stdjson.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

var numbersAsSpelled = json.WithMarshalers(json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return []byte(n), nil }))

// spellExactly is the way back.
func spellExactly(value any) string {
	return jsonenc.Text(value, numbersAsSpelled)
}

// withFloats turns the numbers in a value into the floats that a type's check takes.
func withFloats(value any) (plain any) {
	_ = json.Unmarshal([]byte(spellExactly(value)), &plain, strictjson.KeepFractions) // No type takes the nil that a failure leaves.
	return plain
}
