package flow

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

// FuzzArguments demands that a tool with an ordinary decoder sees what the policy saw.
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
		for _, text := range [][]byte{data, written} {
			var theirs map[string]any
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&theirs); err != nil || !reflect.DeepEqual(theirs, arguments.fields) {
				t.Errorf("%s is %v here, and %v to encoding/json: %v", text, arguments.fields, theirs, err)
			}
		}
	})
}
