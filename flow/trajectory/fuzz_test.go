package trajectory

import (
	"slices"
	"strings"
	"testing"

	"touba/flow"
)

// FuzzReaders takes a written list with one entry a line.
func FuzzReaders(f *testing.F) {
	for _, seed := range []string{"public", "internal\n@legal\nAda@Example.COM\nslack:U1", "$to\nself", "@drive:$folder/readers"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries := strings.Split(text, "\n")
		if template, err := ParseTemplate(entries...); err == nil {
			again, err := flow.ParseReaders(template.Fixed.Entries()...)
			if err != nil || !again.Equal(template.Fixed) || !template.Open().Union(template.Fixed).Equal(template.Open()) || slices.Contains(template.Arguments(), "") {
				t.Errorf("%+v is read again as %v: %v", template, again, err)
			}
		}
		isAudience := func(entry string) bool {
			return entry[0] == '@' || slices.Contains([]string{"self", "internal", "public"}, entry)
		}
		if plain, err := flow.PlainReaders(entries...); err == nil && (slices.ContainsFunc(plain.Entries(), isAudience) || plain.IsZero()) {
			t.Errorf("data names the audience %v", plain)
		}
	})
}

func FuzzAnnotation(f *testing.F) {
	f.Add([]byte(`{"delta": {"audience": ["a"]}, "emits": ["sent"], "requires": {"audience": {"contains": "public"}, "history": [{"excludes": "sent"}], "attention": ["mark"]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		reader := annotationReader{Annotator: &Annotator{Marks: []string{"mark"}, Effects: []string{"sent"}}, audiences: []string{"a"}}
		c, err := reader.contract(data)
		if err != nil {
			return
		}
		for _, name := range slices.Concat(c.Effects, c.Requires.Recorded, c.Requires.Excluded, c.Requires.Attention, c.Requires.Contains.Entries()) {
			if !slices.Contains([]string{"mark", "sent", "a", "public"}, name) {
				t.Errorf("%q is outside the permits", name)
			}
		}
	})
}

func FuzzRestore(f *testing.F) {
	policy := &Policy{Tools: []*Tool{{IDs: []string{"mcp/a/t"}}}}
	family, call := policy.NewFamily("salt", ""), flow.Call{Tool: "mcp/a/t"}
	if _, err := family.Root().Propose(call, nil); err != nil {
		f.Fatal(err)
	}
	seed, err := family.Snapshot()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		restored, err := policy.Restore(data)
		if err != nil {
			return
		}
		_, _ = restored.Root().Propose(call, nil) // It may refuse.
		again, err := restored.Snapshot()
		if err == nil {
			_, err = policy.Restore(again)
		}
		if err != nil {
			t.Errorf("what it stores next cannot be restored: %v", err)
		}
	})
}
