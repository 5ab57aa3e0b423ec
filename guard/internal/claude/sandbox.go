package claude

import (
	"context"
	"os"
	"slices"
	"strings"

	"touba/flow"
	"touba/gate/launch"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/sandbox"
	"touba/trace/event"
)

// shellScript runs its first argument with standard error merged into standard output. It then prints the
// working folder on the real standard error.
const shellScript = `exec 3>&2 2>&1 </dev/null; __command=$1; shift; eval "$__command" 3>&-; __status=$?; pwd -P >&3; exit $__status`

// toolPaths are what compilers need in addition to the system's programs.
var toolPaths = []string{"/usr/include", "/usr/local/include"}

// shellLimits are wide enough for a build. They stop a runaway command, and the client's own timeout does the rest.
var shellLimits = sandbox.Limits{
	MemoryMB: sandbox.Limit{Value: 16 << 10}, CPUMS: sandbox.Limit{Value: 24 * 3600_000},
	Processes: sandbox.Limit{Value: 2048}, TmpMB: sandbox.Limit{Value: 4 << 10},
}

// shellPolicy returns the sandbox of one command.
func (h *Host) shellPolicy(command, dir string, masked []string, network bool) sandbox.Policy {
	p := &h.paths
	absent := func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	}
	policy := sandbox.Policy{
		Command: "/bin/bash", Args: []string{"--noprofile", "--norc", "-c", shellScript, "bash", command}, Dir: dir,
		Runtime:   slices.Concat(toolPaths, p.readable),
		Workspace: sandbox.Workspace{Dirs: p.writable, ReadOnly: slices.DeleteFunc(slices.Clone(p.readOnly), absent), Masked: masked},
		Process:   true,
		Limits:    shellLimits,
		Bounds:    sandbox.Bounds{Protected: h.Protected, Hidden: p.hidden},
	}
	policy.Bounds.Private = func() ([]string, error) { return manifest.Private("", slices.Concat(p.writable, p.readable)) }
	if network {
		policy.Hosts, policy.Loopback = sandbox.PublicWeb(), true
	}
	return policy
}

// shellEnv returns a command's environment. It leaves out the client's variables, which include its credentials.
func (h *Host) shellEnv() []string {
	// GIT_OPTIONAL_LOCKS keeps `git status` from rewriting the index, which would then count as a changed file.
	env := []string{"GIT_OPTIONAL_LOCKS=0", "HOME=/tmp", "SHELL=/bin/bash", "GIT_EDITOR=true", "CLAUDECODE=1"}
	for _, name := range append([]string{"PATH", "LANG", "LC_ALL", "TERM"}, h.Env...) {
		if value, set := os.LookupEnv(name); set {
			env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+value)
		}
	}
	return env
}

func (h *Host) maskedPaths(held flow.Label) []string {
	return h.restrictedPaths(slices.Concat(h.paths.writable, h.paths.readable), held)
}

// checkShell tests that Bash starts in the sandbox.
func (h *Host) checkShell(ctx context.Context) error {
	policy := h.shellPolicy(":", h.paths.writable[0], h.maskedPaths(h.policy.Start), false)
	// This trial runs no command and has no network, and no session exists yet whose trace could record it.
	untraced := launch.RecordWith(func(event.Data) error { return nil })
	result, err := launch.Shell(policy, h.shellEnv()).Run(ctx, launch.Call{Recorder: untraced})
	if err == nil && result.ExitCode != 0 {
		return diag.Errorf(errcode.ClaudeShellRefused, "bash does not run in the sandbox: %s", result.Stdout).Hintf("run `touba doctor`")
	}
	return err
}
