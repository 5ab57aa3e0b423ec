package handler

import (
	"path/filepath"
	"testing"

	"touba/air"
	"touba/internal/value"
	"touba/secrets"
)

// FuzzReply reads a handler's standard output, for a plain call and for an external write.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		`{"ok": true, "value": [1, 2]}`, `{"ok": false, "error": {"code": "Busy", "message": "later"}}`, `{"ok": true, "value": [], "memory_metadata": [{}]}`,
		`{"ok": true, "value": [], "effect_receipt": {"effect_id": "e", "request_digest": "d", "outcome": "applied", "receipt_ref": "r"}}`,
	} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	vault, err := secrets.Open(secrets.Paths{File: filepath.Join(f.TempDir(), "absent.json")})
	if err != nil {
		f.Fatal(err)
	}
	tool := &air.Callable{Ref: "tool:m/T", Gives: value.ListOf(value.TypeInt)}
	f.Fuzz(func(t *testing.T, output []byte, writes bool) {
		var effect *Effect
		if writes {
			effect = &Effect{ID: "e", RequestDigest: "d"}
		}
		r, problem := ReadReply(tool.Ref, effect, output, vault)
		if problem == nil {
			_, problem = r.MemoryMetadata(tool, vault)
		}
		if problem != nil {
			if problem.Code == "" || problem.Hint == "" {
				t.Errorf("incomplete refusal %+v", *problem)
			}
			return
		}
		if writes && r.Outcome != EffectApplied && r.Outcome != EffectNotApplied && r.Outcome != EffectUnknown {
			t.Errorf("it passes with the outcome %q", r.Outcome)
		}
		if decoded, mismatch := value.Types(nil).Decode(tool.Gives, r.Value); mismatch == nil && decoded.Type() != tool.Gives {
			t.Errorf("it passes as %v", decoded)
		}
	})
}
