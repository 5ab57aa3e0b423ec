package flow

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"touba/flow/internal/jsonvalue"
)

// FuzzArguments checks that a tool with an ordinary JSON decoder sees the same values as the policy.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{`{"to": ["a", {"b": null}], "n": 1.50e3}`, `{"to": 1, "To": 2}`, `{"a": "\ud83d"} {}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		arguments, err := ParseArguments(data)
		if err != nil {
			return
		}
		written, _ := arguments.MarshalJSON()
		ours := withStandardNumbers(arguments.fields)
		for _, text := range [][]byte{data, written} {
			var theirs any
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&theirs); err != nil || !reflect.DeepEqual(theirs, ours) {
				t.Errorf("%s is %v here, and %v to encoding/json: %v", text, ours, theirs, err)
			}
		}
	})
}

// withStandardNumbers returns a copy of a decoded value with its numbers in the type that encoding/json uses.
func withStandardNumbers(value any) any {
	switch v := value.(type) {
	case jsonvalue.Number:
		return json.Number(v)
	case []any:
		list := []any{}
		for _, item := range v {
			list = append(list, withStandardNumbers(item))
		}
		return list
	case map[string]any:
		object := map[string]any{}
		for key, field := range v {
			object[key] = withStandardNumbers(field)
		}
		return object
	}
	return value
}
