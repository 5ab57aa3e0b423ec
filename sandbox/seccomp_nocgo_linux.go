//go:build !cgo

package sandbox

import (
	"touba/internal/diag"
	"touba/internal/errcode"
)

func seccompBuiltIn() error {
	return diag.Errorf(errcode.HandlerSandboxUnavailable, "this touba was built without cgo, so it has no libseccomp").
		Hintf("install gcc, pkg-config and libseccomp-dev, and build it again with CGO_ENABLED=1")
}

func buildFilter(filterOptions) ([]byte, error) { return nil, seccompBuiltIn() }
