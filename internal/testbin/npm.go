package testbin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// AddMCPPackages gives a project a node_modules with the reference MCP servers
// and the official TypeScript client. They are installed once, into the
// account's cache. The files may be hard links, so a test never edits one in place.
func AddMCPPackages(t testing.TB, project string) {
	t.Helper()
	ThirdParty(t, "the reference MCP servers")
	NeedProgram(t, "node")
	installed, err := mcpPackages()
	if err != nil {
		Missing(t, "cannot install the MCP packages: %v", err)
	}
	if exec.Command("cp", "-al", installed, project).Run() == nil {
		return
	}
	os.RemoveAll(filepath.Join(project, "node_modules"))
	if out, err := exec.Command("cp", "-a", installed, project).CombinedOutput(); err != nil {
		t.Fatalf("cannot copy the MCP packages: %v\n%s", err, out)
	}
}

var mcpPackages = sync.OnceValues(func() (string, error) {
	pins := filepath.Join(Root(), "internal", "testbin", "testdata", "mcp")
	lock, err := os.ReadFile(filepath.Join(pins, "package-lock.json"))
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "touba-test", fmt.Sprintf("mcp-%.8x", sha256.Sum256(lock)))
	installed := filepath.Join(dir, "node_modules")
	if _, err := os.Stat(installed); err == nil {
		return installed, nil
	}
	// Another test's process may be installing too, so each fills a folder of its own.
	scratch := fmt.Sprintf("%s.%d", dir, os.Getpid())
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, os.DirFS(pins)); err != nil {
		return "", err
	}
	npm := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	npm.Dir = scratch
	if out, err := npm.CombinedOutput(); err != nil {
		return "", fmt.Errorf("npm ci: %w\n%s", err, out)
	}
	_ = os.Rename(scratch, dir) // It fails if the other was first.
	_, err = os.Stat(installed)
	return installed, err
})
