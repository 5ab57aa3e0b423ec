package gate

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox"
	"touba/trace/event"
)

// How Python, Node, Go and C word the errors that the sandbox causes.
var (
	moduleMissing = lazyRegexp(`No module named '([^']*)'|Cannot find (?:module|package) '([^']*)'`)
	sdkName       = lazyRegexp(`touba_sdk|@touba/sdk`)
	absent        = lazyRegexp(`(?i)no such file or directory|\bENOENT`)
	readOnly      = lazyRegexp(`(?i)read-only file system|\bEROFS`)
	forbidden     = lazyRegexp(`(?i)operation not permitted|\bEPERM\b`)
	denied        = lazyRegexp(`(?i)permission denied|\bEACCES\b`)
	unresolved    = lazyRegexp(`(?i)failure in name resolution|EAI_AGAIN|name or service not known|network is unreachable|ENETUNREACH`)
	unanswered    = lazyRegexp(`(?i)connection refused|ECONNREFUSED|name or service not known|\bENOTFOUND|could not translate host name|dial udp`)
	outOfMemory   = lazyRegexp(`(?m)^\S*MemoryError|(?i:out of memory|cannot allocate memory|\bENOMEM|bad_alloc|buffer allocation failed)`)
	outOfSpace    = lazyRegexp(`(?i)no space left on device|\bENOSPC`)
	notOnPath     = lazyRegexp(`executable file not found in \$PATH`)
	busy          = lazyRegexp(`(?i)resource busy|\bEBUSY`)
	aboutHooks    = lazyRegexp(`\.git\b|\.claude\b|\.mcp\.json|hooks/`)
	aboutPrivate  = lazyRegexp(`[/'" ]\.env(rc)?[.'":]|touba\.secrets\.json`)
	aboutUnix     = lazyRegexp(`AF_UNIX|dial unix|\.sock(['":]|$)|\.s\.PGSQL`)
	aboutNetwork  = lazyRegexp(`(?i)socket|connect|urlopen|dial |listen`)
	aboutProcess  = lazyRegexp(`(?i)subprocess|spawn|fork|exec`)
	pathLike      = lazyRegexp(`'([^']+)'|"([^"]+)"|(\S+): `)
)

// lazyRegexp compiles a pattern on first use, which most runs never come to.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// explainExit names the cause of an exit status other than 0, as far as standard error shows it.
func (p *passage) explainExit(result *sandbox.Result) *diag.Diagnostic {
	name := p.Tool.Ref.Name()
	p.Details = event.Details{ExitCode: new(result.ExitCode)}
	lines := lastLines(result.Stderr, 40)
	stderr := strings.Join(lines, "\n")

	if match := moduleMissing().FindStringSubmatch(stderr); match != nil && sdkName().MatchString(stderr) {
		problem := diag.Errorf(errcode.ToolHandlerSdkDependencyMissing, "the SDK in the handler of %s cannot load a module that it needs", name)
		if sdkName().MatchString(match[1] + match[2]) {
			problem = diag.Errorf(errcode.ToolHandlerSdkMissing, "the handler of %s cannot load the SDK", name)
		}
		return problem.Notef(diag.Place{}, "%.200s", match[0]).
			Hintf(`put it in the handler's folder, or list its folder in the sandbox's "code_paths"`)
	}
	if problem, line := p.blameSandbox(result, lines); problem != nil {
		if stderr != "" {
			quote(problem, lines[max(0, line-4):min(len(lines), line+2)])
		}
		return problem
	}

	ending := fmt.Sprintf("exited with status %d", result.ExitCode)
	if signal := result.ExitCode - 128; signal > 0 && signal < 32 {
		ending += fmt.Sprintf(" (as after the signal %q)", syscall.Signal(signal))
	}
	hint := `a handler exits 0 even to report an error, with {"ok": false, "error": {…}}`
	if c := result.Refused; c != nil && c.Refusal == sandbox.NameUnresolved {
		hint = fmt.Sprintf(`%s does not resolve on this machine: check its spelling and the machine's DNS`, p.Secrets.Mask(c.To.Host))
	}
	if moduleMissing().MatchString(stderr) && !p.policy.Unconfined {
		hint = `it lacks a module: the sandbox shows only its script's folder, the sandbox's "code_paths", the handler's "venv" and the project's node_modules`
	}
	return p.withStderr(result, diag.Errorf(errcode.ToolHandlerNonZeroExit, "the handler of %s %s", name, ending).Hintf("%s", hint))
}

// blameSandbox returns the failure for what the sandbox kept from the handler, if anything, and the line that shows it.
func (p *passage) blameSandbox(result *sandbox.Result, lines []string) (*diag.Diagnostic, int) {
	if p.policy.Unconfined {
		return nil, 0
	}
	// A request far above a limit fails at once, and leaves nothing to measure.
	if line := slices.IndexFunc(lines, outOfMemory().MatchString); line >= 0 && runtime.GOOS == "linux" {
		return p.overLimit(sandbox.MemoryExceeded), line
	}
	if line := slices.IndexFunc(lines, outOfSpace().MatchString); line >= 0 && runtime.GOOS == "linux" && !slices.ContainsFunc(p.policy.Write, nearlyFull) {
		return p.overLimit(sandbox.TmpExceeded), line
	}
	hint, line := p.denial(lines)
	if refused := p.refusalHint(result.Refused); refused != "" {
		hint, line = refused, len(lines)-1
	}
	if hint == "" {
		return nil, 0
	}
	return diag.Errorf(errcode.ToolHandlerSandboxAccessDenied, "the handler of %s failed on something that the sandbox denies", p.Tool.Ref.Name()).Hintf("%s", hint), line
}

// nearlyFull reports whether a path's disk could be the one that ran out of space.
func nearlyFull(path string) bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(path, &disk) != nil || disk.Bavail < disk.Blocks/50 || disk.Ffree < disk.Files/50
}

// refusalHint returns what would let a refused connection through, or "" if no grant would.
func (p *passage) refusalHint(c *sandbox.Connection) string {
	switch {
	case c == nil:
	case c.Refusal == sandbox.HostNotListed:
		return fmt.Sprintf(`the proxy refused a connection: if it should be allowed, add %q to the sandbox's "hosts"`, p.Secrets.Mask(c.To.String()))
	case c.Refusal == sandbox.AddressNotPublic && c.To.Host == c.Addresses[0].String():
		return fmt.Sprintf(`%s is not a public address: if it should be allowed, add %q to the sandbox's "hosts"`, c.To.Host, c.To.String())
	case c.Refusal == sandbox.AddressNotPublic:
		return fmt.Sprintf(`%s resolves to %s, which is not a public address: if that is right, list it under the sandbox's "hosts", and add "%[2]s/%d" to its "private_ranges"`,
			p.Secrets.Mask(c.To.Host), c.Addresses[0], c.Addresses[0].BitLen())
	}
	return ""
}

// denial finds the last line that reads like a denial, and returns the grant that would help.
func (p *passage) denial(lines []string) (hint string, index int) {
	const grant = "if it should be allowed, add %s to the tool's `requires` and to the binding's \"grants\"%s"
	stderr := strings.Join(lines, "\n")
	proxied := len(p.policy.Hosts)+len(p.policy.Forwards) > 0
	for i, line := range slices.Backward(lines) {
		cutOff := unresolved().MatchString(line) || denied().MatchString(line) && aboutNetwork().MatchString(stderr)
		switch {
		case notOnPath().MatchString(line):
			if hint = `a handler has no PATH: name the program in full, as in "/usr/bin/git"`; !p.policy.Process {
				hint += "; " + fmt.Sprintf(grant, "process", "")
			}
			return hint, i
		case len(p.policy.Write) > 0 && (readOnly().MatchString(line) || busy().MatchString(line)) && aboutHooks().MatchString(line):
			return `the hooks and settings of git and Claude Code are read-only, since they run outside the sandbox: if one should be written, list it by name in the sandbox's "write_paths"`, i
		case (denied().MatchString(line) || absent().MatchString(line)) && aboutPrivate().MatchString(line):
			return `.env files, and the state and secrets of projects, are hidden: pass the value as a secret, or list the file by name in the sandbox's "read_paths"`, i
		case readOnly().MatchString(line):
			return fmt.Sprintf(grant, "filesystem_write", `, and the folder to the sandbox's "write_paths"`), i
		case (denied().MatchString(line) || absent().MatchString(line)) && aboutUnix().MatchString(stderr):
			return fmt.Sprintf(grant, "network_local", `, and the socket to the sandbox's "local_sockets"`), i
		case proxied && (cutOff || unanswered().MatchString(line)):
			return `the only ways out are the proxy that HTTP_PROXY and HTTPS_PROXY name, for the sandbox's "hosts", and the ports of its "forwards" on 127.0.0.1: make the client use the proxy, or add a forward`, i
		case cutOff:
			return fmt.Sprintf(grant, "network", `, and the server to the sandbox's "hosts" or "forwards"`), i
		case !p.policy.Process && (forbidden().MatchString(line) || absent().MatchString(line)) && aboutProcess().MatchString(stderr) && !p.namesHiddenFile(line):
			if forbidden().MatchString(line) || namesProgram(line) {
				return fmt.Sprintf(grant, "process", ""), i
			}
		case absent().MatchString(line) && p.namesHiddenFile(line):
			// The call has passed the gate, so what its tool requires is granted.
			if slices.Contains(p.Tool.Requires, air.FilesystemRead) || slices.Contains(p.Tool.Requires, air.FilesystemWrite) {
				return `if it should be allowed, add the path to the sandbox's "read_paths" or "write_paths"`, i
			}
			return fmt.Sprintf(grant, "filesystem_read or filesystem_write", `, and the path to the sandbox's "read_paths" or "write_paths"`), i
		case denied().MatchString(line) || forbidden().MatchString(line):
			return `check the sandbox's "read_paths" and "write_paths": writing does not allow reading, and no grant allows links or setuid files in a write path`, i
		}
	}
	return "", 0
}

func pathsIn(line string) (paths []string) {
	for _, match := range pathLike().FindAllStringSubmatch(line, 8) {
		paths = append(paths, match[1]+match[2]+match[3])
	}
	return paths
}

// namesHiddenFile reports whether a line names a path that exists on the host,
// or whose folder does, since the sandbox shows neither without a grant.
func (p *passage) namesHiddenFile(line string) bool {
	return !namesProgram(line) && slices.ContainsFunc(pathsIn(line), func(path string) bool {
		inFolder := strings.Contains(path, "/")
		if !filepath.IsAbs(path) {
			path = filepath.Join(p.policy.Dir, path)
		}
		granted := slices.ContainsFunc(slices.Concat(p.policy.Read, p.policy.Write), func(dir string) bool {
			return strings.HasPrefix(path, dir+"/")
		})
		return !granted && (exists(path) || inFolder && filepath.Dir(path) != "/tmp" && exists(filepath.Dir(path)))
	})
}

func namesProgram(line string) bool {
	return slices.ContainsFunc(pathsIn(line), func(path string) bool {
		dir, name := filepath.Split(path)
		return (dir == "" || strings.HasSuffix(dir, "/bin/")) && name != "" && exists("/usr/bin/"+name)
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
