//go:build !linux && !darwin

package sandbox

import (
	"runtime"

	"touba/internal/diag"
	"touba/internal/errcode"
)

func prepareConfined(Policy, bool) (*launchPlan, error) {
	return nil, diag.Errorf(errcode.HandlerSandboxUnsupportedPlatform, "there is no sandbox for %s", runtime.GOOS).
		Hintf("run handlers on Linux")
}
