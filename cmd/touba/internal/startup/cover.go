//go:build cover

package startup

import "os"

// coverDir is set by the linker. Only `make cover` builds this file.
var coverDir string

// Many tests start touba with an environment of their own, so the folder for its counts is part of the binary.
func init() { os.Setenv("GOCOVERDIR", coverDir) }
