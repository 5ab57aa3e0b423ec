package schema

import (
	"strings"
	"testing"

	"touba/flow/internal/jsonvalue"
)

func FuzzSchema(f *testing.F) {
	f.Add(`{"type": "object", "required": ["a"], "properties": {"a": {"type": "array", "maxItems": 2, "items": {"enum": [1, "x"]}}}}`, `{"a": [1]}`)
	f.Add(`{"type": "string", "format": "date"}`, `"2030-01-31"`)
	f.Add(`{"type": "integer", "minimum": 0, "exclusiveMaximum": 9}`, `1e400`)
	f.Fuzz(func(t *testing.T, text, data string) {
		schema, err := Parse([]byte(text))
		if err != nil {
			return
		}
		if value, err := jsonvalue.Decode([]byte(data)); err == nil {
			if problem := schema.Validate(value); problem != nil && problem.Error() == "" {
				t.Error("a refusal has no cause")
			}
		}
		const prose = "a sentence that no seed holds"
		if schema.CheckClosed() == nil && schema.Validate(prose) == nil && !strings.Contains(text, prose) {
			t.Error("a closed schema takes free text")
		}
	})
}
