package manifest_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"touba/air"
	"touba/internal/errcode"
	"touba/internal/projects"
	"touba/manifest"
)

// manyFolders adds more folders than a launch looks at.
func manyFolders(tree map[string]string) map[string]string {
	for i := range 300 {
		tree[fmt.Sprintf("%d/file", i)] = ""
	}
	return tree
}

func TestDotenvFilesAreHiddenAtAnyDepthUnlessGrantedByName(t *testing.T) {
	l := newProject(t, manyFolders(map[string]string{
		"handlers/work.sh": "", "handlers/.env": "", ".env": "", ".env.example": "", ".env.test": "", "services/api/.envrc": "", "py/.env/pyvenv.cfg": "",
	}))
	l.RememberDotenvFiles()
	p := must(policyOf(t, l, binding(`"grants": ["filesystem_read"], "sandbox": {"read_paths": [".", ".env.test"]}`), air.FilesystemRead))
	if got := names(l, must(p.Bounds.Private())); got != ".env handlers/.env services/api/.envrc" {
		t.Errorf("got %s", got)
	}
}

func TestAnotherProjectsStateAndSecretsAreHidden(t *testing.T) {
	l := newProject(t, manyFolders(map[string]string{
		"deep/down/shop/touba.secrets.json": `{"secrets": {"KEY": {"path": "../../keys"}}}`,
		"deep/down/shop/.touba/locked":      "", "deep/down/shop/.env": "", "deep/down/shop/README": "", "deep/keys": "",
	}))
	must(manifest.Layout{Dir: filepath.Join(l.Dir, "deep/down/shop")}.Resolve()).Remember()
	const want = "deep/down/shop/.env deep/down/shop/.touba deep/down/shop/touba.secrets.json deep/keys"
	if got := names(l, must(manifest.Private("", []string{l.Dir}))); got != want {
		t.Errorf("got %s", got)
	}

	write(projects.Dir(), map[string]string{"list.json": ""})
	if _, err := manifest.Private("", []string{l.Dir}); codeOf(err) != errcode.ProjectListInvalid || !strings.Contains(err.Error(), "it is empty") {
		t.Errorf("a damaged list gives %v", err)
	}
}

func TestBothSecretsFilesAndTheirSourcesAreHidden(t *testing.T) {
	l := newProject(t, map[string]string{
		"touba.secrets.json": `{"secrets": {"KEY": {"path": "dev.env"}}}`, "prod/secrets.json": `{"secrets": {"KEY": {"path": "keys.env"}}}`,
	})
	l.Secrets = filepath.Join(l.Dir, "prod/secrets.json")
	want := names(l, []string{".touba", "dev.env", "prod/keys.env", "prod/secrets.json", "touba.secrets.json", l.SecretKey(), projects.Dir()})
	if got := names(l, must(l.Hidden())); got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	write(l.Dir, map[string]string{"touba.secrets.json": `{"secrets": `})
	if _, err := l.Hidden(); codeOf(err) != errcode.SecretsInvalid {
		t.Errorf("a damaged secrets file gives %v", err)
	}
}

func TestAProjectStaysLockedWhenItsLockIsDeleted(t *testing.T) {
	for file, want := range map[string]bool{"README": false, "touba.lock.json": true, "touba.lock.sigstore.json": true, ".touba/locked": true} {
		if got := newProject(t, map[string]string{file: ""}).Locked(); got != want {
			t.Errorf("with %s, Locked is %v", file, got)
		}
	}
}
