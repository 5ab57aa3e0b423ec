package mcpdef

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestNumbersAreValidatedExactly(t *testing.T) {
	type object = map[string]any
	input, err := NewInput(Definition{"inputSchema": object{"type": "object", "properties": object{
		"small": object{"type": "integer", "maximum": 5.0}, "id": object{"type": "integer"}, "share": object{"type": "number", "exclusiveMinimum": 0.0, "maximum": 0.5},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key, number string
		valid       bool
	}{
		{"small", "5", true},
		{"small", "5.000", true},
		{"small", "50E-1", true},
		{"small", "5.00000000000000000001", false},
		{"small", "4.99999999999999999999", false},
		{"small", "1e-330", false},
		{"small", "1e-9999999", false},
		{"small", "1e9999999", false},
		{"small", "1e-99999999999999999999", false},
		{"small", "1." + strings.Repeat("0", 1<<20) + "1", false},
		{"id", "123456789012345678901234567890", true},
		{"id", "9007199254740993.5", false},
		{"share", "0.5", true},
		{"share", "1e-400", false},
		{"share", "5e-324", true},
		{"share", "0.50000000000000000001", false},
	} {
		if err := input.Complete(object{c.key: json.Number(c.number)}); (err == nil) != c.valid {
			t.Errorf("%s as %.40s gives %v", c.key, c.number, err)
		}
	}
}
