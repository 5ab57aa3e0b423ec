package input

import (
	"testing"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/value"
)

// FuzzInput reads a text as --input does, for each kind of type. What it takes must be the same value in --inputs-json.
func FuzzInput(f *testing.F) {
	for _, seed := range []string{" +007 ", "1.000", ".5e-3", "TRUE", "2028-02-29", "Size.small", `[1, 2.5]`, `{"present": false}`, `{"size": "small", "on": ["2030-01-01"]}`} {
		f.Add(seed)
	}
	const size, box value.Type = "type:m/Size", "type:m/Box"
	types := value.Types{
		size: {Ref: size, Members: []string{"small", "bulky"}},
		box:  {Ref: box, Fields: []*value.Field{{Name: "size", Type: size}, {Name: "on", Type: value.ListOf(value.TypeDate)}}},
	}
	f.Fuzz(func(t *testing.T, typed string) {
		for _, want := range []value.Type{
			value.TypeText, value.TypeBoolean, value.TypeInt, value.TypeFloat, value.TypeDate, size, box,
			value.ListOf(value.TypeFloat), value.OptionalOf(value.OptionalOf(value.TypeInt)),
		} {
			entry := &air.Callable{Ref: "strategy:m/Main", Takes: []air.Param{{Name: "x", Type: want}}}
			args, err := Arguments(entry, types, nil, map[string]string{"x": typed})
			if err != nil {
				continue
			}
			encoded, err := json.Marshal(ByName(entry, args))
			if err != nil {
				t.Fatal(err)
			}
			again, err := Arguments(entry, types, encoded, nil)
			if err != nil || args[0].Type() != want || !value.Equal(args[0], again[0]) {
				t.Errorf("as %s it is %v, and then %v: %v", want, args, again, err)
			}
		}
	})
}
