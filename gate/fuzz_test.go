package gate

import (
	"path/filepath"
	"testing"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/value"
	"touba/manifest"
	"touba/sandbox"
	"touba/secrets"
	"touba/trace"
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
		p := &passage{Gate: &Gate{Secrets: vault, Trace: noTrace{}}, Call: &Call{Tool: tool}, binding: new(manifest.Binding)}
		if writes {
			p.effect = &effect{ID: "e", RequestDigest: "d"}
		}
		r, err := p.readReply(&sandbox.Result{Stdout: output})
		if err == nil {
			err = p.acceptReply(r)
		}
		switch {
		case err != nil:
			if d := diag.From(err, ""); d.Code == "" || d.Hint == "" {
				t.Errorf("incomplete refusal %+v", *d)
			}
		case p.Value.Type() != tool.Gives, writes && r.outcome != effectApplied && r.outcome != effectNotApplied:
			t.Errorf("it passes as %v, with the outcome %q", p.Value, r.outcome)
		}
	})
}

type noTrace struct{}

func (noTrace) Record(trace.Draft) {}
func (noTrace) Sync() error        { return nil }
