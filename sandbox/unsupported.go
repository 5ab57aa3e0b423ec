//go:build !linux && !darwin

package sandbox

import (
	"runtime"

	"touba/internal/diag"
)

func prepareConfined(Policy, bool) (*launch, error) {
	return nil, diag.Errorf(codeUnsupportedPlatform, "there is no sandbox for %s", runtime.GOOS).
		Hintf("run handlers on Linux")
}
