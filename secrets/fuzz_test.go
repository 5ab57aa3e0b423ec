package secrets

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"touba/internal/diag"
	"touba/internal/errcode"
)

func FuzzFile(f *testing.F) {
	f.Add([]byte(`{"secrets_version": "touba-secrets-v1", "secrets": {
		"A": {"source": "dotenv", "path": ".env", "name": "A", "status": "revoked"},
		"B": {"source": "env", "name": "B", "expires_at": "2031-03-01T00:00:00Z"}}}`))
	paths := Paths{File: filepath.Join(f.TempDir(), "touba.secrets.json"), Name: "touba.secrets.json"}
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(paths.File, data, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := readFile(paths)
		if err != nil {
			for _, d := range diag.All(err, "") {
				if d.Code != errcode.SecretsInvalid || d.Hint == "" || d.Source != "" {
					t.Errorf("the refusal is incomplete, or quotes the file: %+v", *d)
				}
			}
			return
		}
		for handle, e := range file.Secrets {
			if !handlePattern().MatchString(handle) || e.Name == "" || (e.ExpiresAt == "") != e.expiry.IsZero() {
				t.Errorf("%q is %+v", handle, e)
			}
		}
	})
}

func FuzzStore(f *testing.F) {
	const value = "kept-out-of-errors"
	f.Add(`{"store_version": "touba-secret-store-local-v1", "secrets": {"A": "` + value + `"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		values, err := parseStore([]byte(text))
		if (err == nil) == (values == nil) || err != nil && strings.Contains(err.Error(), value) && !strings.Contains(err.Error(), "has the version") {
			t.Errorf("got %v, %v", values, err)
		}
	})
}

// FuzzMask surrounds a value with escapes that might hide it.
func FuzzMask(f *testing.F) {
	const value = "s3cret/k+y=2f"
	f.Add(`%25\u00`, `\x`)
	f.Add("czNjcmV0L2sreT0yZg\n", "s3cret%2Fk%2By%3D2f")
	vault := new(Vault)
	vault.addPattern("KEY", value)
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + value + after
		if masked := vault.Mask(text); vault.Find(text) != "KEY" || vault.Find(masked) != "" {
			t.Errorf("it is not found, or stays in %q", masked)
		}
	})
}
