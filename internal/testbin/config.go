package testbin

import (
	"fmt"
	"os"
	"path/filepath"
)

// init points this process, and those that it starts, away from the account's
// configuration folder, where touba keeps a key and a list of known projects.
func init() {
	// The go command keeps its own settings there, and must still find them.
	if dir, err := os.UserConfigDir(); err == nil && os.Getenv("GOENV") == "" {
		os.Setenv("GOENV", filepath.Join(dir, "go", "env"))
	}
	os.Setenv("XDG_CONFIG_HOME", filepath.Join(os.TempDir(), fmt.Sprintf("touba-test-%d-config", os.Getuid())))
}
