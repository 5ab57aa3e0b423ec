package sandbox

import (
	"runtime"
	"testing"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// Without a list of system calls there is no seccomp layer, and the launch must not go ahead with the other two.
func TestUnknownArchitectureIsRefused(t *testing.T) {
	calls := syscallsByArch[runtime.GOARCH]
	delete(syscallsByArch, runtime.GOARCH)
	t.Cleanup(func() { syscallsByArch[runtime.GOARCH] = calls })

	ready := func(Enforcement) error {
		t.Error("the sandbox was set up")
		return nil
	}
	_, err := Run(t.Context(), Policy{Command: "/usr/bin/true", Dir: "/"}, Call{Ready: ready})
	if err == nil || diag.From(err, "").Code != errcode.HandlerSandboxUnsupportedPlatform {
		t.Errorf("got %v", err)
	}
}
