package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"touba/air"
	"touba/cmd/touba/internal/scaffold"
	"touba/internal/testbin"
)

// The compiler bounds the bytes of a program's texts, but JSON's escapes can double them.
func TestBuildWritesNoAIRThatIsTooLargeToLoad(t *testing.T) {
	t.Parallel()
	const modules = 9
	text, sources := strings.Repeat(`\\`, air.MaxSize/modules/2+1), map[string][]byte{}
	for i := range modules {
		sources[fmt.Sprintf("src/m%d.tb", i)] = fmt.Appendf(nil, "module m%d\n\nfunction Long\n    gives Text\n    do\n        give \"%s\"\n", i, text)
	}
	dir := t.TempDir()
	if _, err := scaffold.WriteNew(dir, sources); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(testbin.Touba(t), "-C", dir, "build").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "AirTooLarge") {
		t.Errorf("the build ends with %v: %.500s", err, out)
	}
	if _, err := os.Stat(filepath.Join(dir, "touba.air.json")); err == nil {
		t.Error("the AIR was written")
	}
}
