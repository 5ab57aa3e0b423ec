package schema_test

import (
	"strings"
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
		{`{"const": null}`, `"secret"`, "it is not one of the allowed values"},
		{`{"exclusiveMaximum": 0.1}`, `0.1`, `it is outside the bound that "exclusiveMaximum" sets`},
		{`{"type": "number", "minimum": 0}`, `1e99999999999`, ""},
		{`{"minimum": -1e308}`, `-1e99999999999`, `it is outside the bound that "minimum" sets`},
		{`{"type": "integer"}`, `1e400`, "it has the wrong type: expected integer, but got number"},
		{`{"minItems": 1.5}`, `[1]`, `it is outside the bound that "minItems" sets`},
		{`{"maxItems": -1}`, `[1]`, `it is outside the bound that "maxItems" sets`},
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

func TestValuesAreJudgedAsWritten(t *testing.T) {
	zeros := strings.Repeat("0", 200_000)
	for _, c := range []struct{ schema, allowed, refused string }{
		{`{"type": "integer", "minimum": 0, "maximum": 100}`,
			"-0 1.0 1E+2 1000e-1 0e999999999 100." + zeros + " 0." + zeros + "1e200003",
			"100.00000000000000000001 1.00000000000000000001 1e-400 1e-99999999999999999999 1e999999999 1." + zeros + "1 0." + zeros + "1e200004"},
		{`{"minimum": 0.1, "maximum": 0.3}`, "0.1 0.3 3e-1 0.1" + zeros + "1", "0.30000000000000000001 0.09999999999999999999 -0.2 0.3" + zeros + "1"},
		{`{"minimum": 0}`, "1e-999999", "-1e-999999"},
		{`{"exclusiveMinimum": 0, "exclusiveMaximum": 1}`, "1e-300 0.9999999999", "0 1 1e-400 0.99999999999999999999"},
		{`{"enum": ["ab", {"a": 1}, [1], null]}`, `"ab" {"a":1} [1] null`, `"b" "" {"a":2} {} [2] [] 1 true`},
		{`{"format": "date"}`, `"2024-02-29"`, `"2023-02-29" "2024-2-9" "+024-01-01"`},
		{`{"maximum": 9223372036854775807}`, "9223372036854775807", "9223372036854775808"},
		{`{"enum": [0.1, [9007199254740993]]}`, "0.10 [9007199254740993]", "0.10000000000000001 [9007199254740992] 1e9999999"},
		{`{"format": "date-time"}`,
			`"2030-01-31T10:00:00.5Z" "2030-01-31t10:00:00z" "2030-01-31T10:00:00-23:59" "2016-12-31T23:59:60Z"`,
			`"2030-01-31T1:00:00Z" "2030-01-31T00:00:00,5Z" "2030-01-31T00:00:00+24:00" "2030-01-31T00:00:00+01:60" "2030-01-31T+1:+2:+3Z" ` +
				`"2030-02-30T10:00:00Z" "2030-01-31T24:00:00Z" "2030-01-31T10:00:60Z" "2030-01-31T10:00:00" "2030-01-31T10:00:00Z\n"`},
	} {
		s, err := schema.Parse([]byte(c.schema))
		if err != nil {
			t.Fatal(err)
		}
		for values, want := range map[string]bool{c.allowed: true, c.refused: false} {
			for text := range strings.FieldsSeq(values) {
				value, err := jsonvalue.Decode([]byte(text))
				if err != nil {
					t.Fatal(err)
				}
				if err := s.Validate(value); (err == nil) != want {
					t.Errorf("%.40s against %s: got %v", text, c.schema, err)
				}
			}
		}
	}
}

func TestParseRefusesWhatItWouldNotEnforce(t *testing.T) {
	for text, want := range map[string]string{
		`{"$ref": "other.json"}`:    "is not known",
		`{"items": {"$ref": "#"}}`:  "is not known",
		`{"$schema": "other.json"}`: "is not known",
		`{"type": "int"}`:           "unknown type",
		`{"required": ["a"]}`:       "not among its properties",
		`{"maximum": "1"}`:          "wrong type",
		`{"maximum": 1e999999}`:     "too many digits",
		`{"enum": [[1e-999999]]}`:   "too many digits",
	} {
		if _, err := schema.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
