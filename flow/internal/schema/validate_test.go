package schema_test

import (
	"testing"

	"touba/flow/internal/jsonvalue"
	"touba/flow/internal/schema"
)

func TestValidate(t *testing.T) {
	const mail = `{"required": ["to"], "properties": {"to": {"type": "array", "items": {"type": "string", "maxLength": 2}}}}`
	for _, c := range []struct{ schema, value, want string }{
		{mail, `{"to": ["éé"]}`, ""},
		{mail, `{}`, `it lacks 'to'`},
		{mail, `{"to": [], "z z": 1, "c c": 1}`, `"c c" is not among the properties`},
		{mail, `{"to": ["a", 1]}`, `"to/1" has the wrong type: expected string, but got number`},
		{mail, `{"to": ["secret"]}`, `"to/0" is outside the bound that "maxLength" sets`},
		{`{}`, `{"any": 1}`, ""},
		{`{"type": "object", "additionalProperties": true}`, `{"any": 1}`, ""},
		{`{"enum": [1, {"a": [2]}]}`, `{"a": [2.0]}`, ""},
		{`{"enum": ["a", [1], {"k": 1}]}`, `"a"`, ""},
		{`{"enum": ["a", [1], {"k": 1}]}`, `[2]`, "it is not one of the allowed values"},
		{`{"enum": ["a", [1], {"k": 1}]}`, `{"k": 2}`, "it is not one of the allowed values"},
		{`{"enum": []}`, `1`, "it is not one of the allowed values"},
		{`{"properties": {"e": {"enum": ["a"]}}}`, `{"e": "b"}`, `"e" is not one of the allowed values`},
		{`{"const": false}`, `"secret"`, "it is not one of the allowed values"},
		{`{"maximum": 0.1}`, `0.10000000000000001`, ""},
		{`{"exclusiveMaximum": 0.1}`, `0.1`, `it is outside the bound that "exclusiveMaximum" sets`},
		{`{"type": "number", "minimum": 0}`, `1e99999999999`, ""},
		{`{"minimum": -1e308}`, `-1e99999999999`, `it is outside the bound that "minimum" sets`},
		{`{"type": "integer"}`, `1e400`, "it has the wrong type: expected integer, but got number"},
		{`{"minItems": 1.5}`, `[1]`, `it is outside the bound that "minItems" sets`},
		{`{"maxItems": -1}`, `[1]`, `it is outside the bound that "maxItems" sets`},
		{`{"format": "date-time"}`, `"2030-01-31T10:00:00.5Z"`, ""},
		{`{"format": "date-time"}`, `"2030-01-31T10:00:00.012345678901234567890123456789Z"`, "it is not a date-time"},
	} {
		s, err := schema.Parse([]byte(c.schema))
		if err != nil {
			t.Fatal(err)
		}
		value, err := jsonvalue.Decode([]byte(c.value))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if err := s.Validate(value); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s against %s: got %q, want %q", c.value, c.schema, got, c.want)
		}
	}
}

func TestParseRefusesReferences(t *testing.T) {
	for _, text := range []string{`{"$ref": "other.json"}`, `{"items": {"$ref": "#"}}`, `{"$schema": "other.json"}`} {
		if _, err := schema.Parse([]byte(text)); err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}
