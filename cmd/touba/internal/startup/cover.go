//go:build cover

package startup

import "os"

// coverDir is set by the linker. Only `make cover` builds this file.
var coverDir string

// Many tests start touba with an environment of their own, so the folder for its counts is part of the binary.
// `doctor` also runs touba inside the sandbox, where the folder is absent and the environment must be empty.
func init() {
	if _, err := os.Stat(coverDir); err == nil {
		os.Setenv("GOCOVERDIR", coverDir)
	}
}
