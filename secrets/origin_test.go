package secrets_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"touba/secrets"
)

func TestAnEditDuringARunDoesNotMoveARestrictedSecret(t *testing.T) {
	t.Setenv("PINNED", "the-pinned-value")
	t.Setenv("OTHER", "another-value")
	paths := secrets.Paths{File: filepath.Join(t.TempDir(), "secrets.json")}
	name := func(variable string) {
		text := `{"secrets_version": "touba-secrets-v1", "secrets": {"KEY": {"source": "env", "name": "` + variable + `"}}}`
		if err := os.WriteFile(paths.File, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	name("PINNED")
	vault, _ := secrets.Open(paths)
	origins, _ := secrets.Origins(paths)
	vault.Restrict(origins)
	if value, err := vault.Resolve("KEY"); value.Reveal() != "the-pinned-value" {
		t.Fatal(err)
	}

	name("OTHER")
	if _, err := vault.Resolve("KEY"); err == nil || !strings.Contains(err.Error(), "SecretOriginUnpinned") {
		t.Errorf("Resolve gives %v", err)
	}
	// Approvers' tokens are taken from the list.
	if list, _ := vault.List(); list[0].Status == secrets.Active {
		t.Error("the handle is listed as active")
	}
}

func TestSetKeepsToAPinnedName(t *testing.T) {
	dir := t.TempDir()
	pinned := secrets.Origin{Source: "touba_store", Name: "KEY.2"}
	paths := secrets.Paths{
		File: filepath.Join(dir, "secrets.json"), Store: filepath.Join(dir, "store.age"), Key: filepath.Join(dir, "key.txt"),
		Pinned: map[string]secrets.Origin{"KEY": pinned},
	}
	if err := secrets.Set(paths, "KEY", secrets.NewValue("a-new-value"), time.Time{}); err != nil {
		t.Fatal(err)
	}
	if origins, err := secrets.Origins(paths); origins["KEY"] != pinned {
		t.Errorf("got %v, %v", origins, err)
	}
}
