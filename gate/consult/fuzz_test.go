package consult

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"touba/internal/jsonenc"
)

func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{`{"version": 1, "answer": {"ruling": "approve"}}`, `{"version": 1, "answer": 1, "Answer": 2}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		answer, err := openEnvelope(reply)
		var theirs struct{ Answer json.RawMessage }
		if err == nil && (json.Unmarshal(reply, &theirs) != nil || !bytes.Equal(theirs.Answer, answer)) {
			t.Errorf("the answer is %s here, and %s to encoding/json", answer, theirs.Answer)
		}
	})
}

// FuzzRedact demands that JSON stays JSON, and that no text around an address hides it.
func FuzzRedact(f *testing.F) {
	for _, seed := range []string{`{"to": "a\u0040example.org", "n": -1.5e3, "inner": "[\"b@example.org\"]"}`, `"x" : "`} {
		f.Add(seed)
	}
	const address = "ada@example.com"
	f.Fuzz(func(t *testing.T, body string) {
		if masked := redact(body, maskEmail); json.Valid([]byte(body)) && !json.Valid([]byte(masked)) {
			t.Errorf("it is no longer JSON: %s", masked)
		}
		for _, text := range []string{body + " " + address, jsonenc.Text([]string{body, address})} {
			if masked := redact(text, maskEmail); strings.Contains(masked, address) {
				t.Errorf("the address stays in %s", masked)
			}
		}
	})
}
