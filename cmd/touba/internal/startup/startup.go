// Package startup delays the first garbage collection, which a short run
// then never needs. The libraries' initialisation alone would cause two, and
// those cost a run with one call about a fifth of its CPU time.
//
// It is a package of its own, with few imports, so that Go initialises it before those libraries.
package startup

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstPercent moves the first collection from a heap of 4 MiB to one of 16.
const firstPercent = 400

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
