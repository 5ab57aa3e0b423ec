package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/sandbox/internal/wire"
)

// A place is a path after its links have been followed.
type place struct {
	real  string
	links []files.Link
}

// locate resolves paths as far as they exist.
func locate(paths ...string) []place {
	places := make([]place, len(paths))
	for i, path := range paths {
		places[i].real, places[i].links, _ = files.Resolve(path)
	}
	return places
}

// A fence is a policy's bounds, as they lie on the disk at one launch.
type fence struct {
	project   string
	protected []place
	hidden    []place
	writable  []place
}

// newFence also protects the policy's own code and interpreter, and the given parts of the machine.
func newFence(p Policy, machine []string) fence {
	protected := slices.Concat(p.Bounds.Hidden, p.Bounds.Protected, p.Runtime, machine)
	for _, code := range p.Code {
		protected = append(protected, code.Path, code.Source)
	}
	f := fence{
		protected: locate(protected...),
		hidden:    locate(p.Bounds.Hidden...),
		writable:  locate(slices.Concat(p.Bounds.Writable, p.Write, p.Workspace.Dirs)...),
	}
	if p.Bounds.Project != "" {
		f.project = locate(p.Bounds.Project)[0].real
	}
	return f
}

// name spells a path as the manifest would.
func (f fence) name(path string) string {
	if f.project != "" && within(path, f.project) {
		path, _ = filepath.Rel(f.project, path)
	}
	return path
}

// grant resolves a read path, a write path or a socket, and refuses one that reaches what it must not.
func (f fence) grant(path string, access wire.Access) (place, error) {
	var p place
	var missing error
	p.real, p.links, missing = files.Resolve(path)

	problem := f.checkLinks(p)
	if problem == nil {
		problem = f.checkReach(p.real, access&wire.Write != 0)
	}
	if problem == nil {
		problem = f.checkExists(p.real, missing, access == wire.Connect)
	}
	if problem == nil {
		return p, nil
	}
	kind := map[wire.Access]string{wire.Read: "read path", wire.Write: "write path", wire.Connect: "socket"}[access]
	kind = cmp.Or(kind, "working folder")
	problem.Message = "the " + kind + ` "` + f.name(filepath.Clean(path)) + `" ` + problem.Message
	return p, problem
}

func (f fence) checkLinks(p place) *diag.Diagnostic {
	for _, link := range p.links {
		if slices.ContainsFunc(f.writable, func(w place) bool { return within(link.Path, w.real) }) {
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "passes through the link %q, which lies in a write path", f.name(link.Path)).
				Hintf("a handler could move that link: list the place that it leads to")
		}
		if f.project != "" && within(link.Path, f.project) && !within(p.real, f.project) {
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "leaves the project through the link %q", f.name(link.Path)).
				Hintf("the lock does not pin where that link leads: list %q itself", p.real)
		}
	}
	return nil
}

func (f fence) checkReach(real string, write bool) *diag.Diagnostic {
	closed := f.hidden
	if write {
		closed = f.protected
	}
	subfolder := f.name(filepath.Join(real, "out"))
	for _, c := range closed {
		holdsLink := slices.IndexFunc(c.links, func(l files.Link) bool { return within(l.Path, real) })
		switch {
		case real == c.real:
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "is protected").Hintf(`grant a folder that holds only data, such as "out"`)
		case within(real, c.real):
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "lies in %q, which is protected", f.name(c.real)).
				Hintf(`grant a folder outside it that holds only data, such as "out"`)
		case write && within(c.real, real):
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "holds %q, which is protected", f.name(c.real)).
				Hintf("grant a subfolder that holds only data, such as %q", subfolder)
		case write && holdsLink >= 0:
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "holds %q, a link to the protected %q", f.name(c.links[holdsLink].Path), f.name(c.real)).
				Hintf("grant a subfolder that holds only data, such as %q", subfolder)
		case sameFile(real, c.real):
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "is another name of %q, which is protected", f.name(c.real)).
				Hintf("grant a copy instead")
		}
	}
	if within("/tmp", real) {
		return diag.Errorf(errcode.HandlerSandboxPathInvalid, "covers /tmp, and the handler has a /tmp of its own").
			Hintf("grant the folder below it that the handler needs")
	}
	for _, kernel := range []string{"/proc", "/sys", "/dev"} {
		if within(real, kernel) {
			return diag.Errorf(errcode.HandlerSandboxPathInvalid, "lies in %s, which would open the kernel or other processes", kernel).
				Hintf("copy the data to an ordinary folder, and grant that")
		}
	}
	return nil
}

func (f fence) checkExists(real string, err error, socket bool) *diag.Diagnostic {
	var info fs.FileInfo
	if err == nil {
		info, err = os.Lstat(real)
	}
	switch {
	case socket && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().Type() != fs.ModeSocket):
		return diag.Errorf(errcode.HandlerSandboxPathInvalid, "does not exist, or is no socket").Hintf("start the service first, and list its socket itself")
	case errors.Is(err, fs.ErrNotExist):
		return diag.Errorf(errcode.HandlerSandboxPathInvalid, "does not exist").
			Hintf("create it first, since the sandbox creates nothing on the host: mkdir -p '%s'", strings.ReplaceAll(real, "'", `'\''`))
	case err != nil:
		return diag.Errorf(errcode.HandlerSandboxPathInvalid, "cannot be reached: %v", files.Cause(err)).
			Hintf("the account that runs touba needs access to it")
	case !socket && !info.IsDir() && !info.Mode().IsRegular():
		return diag.Errorf(errcode.HandlerSandboxPathInvalid, "is neither a file nor a folder").
			Hintf(`a path grant opens no pipe or device, and a socket belongs in "local_sockets"`)
	}
	return nil
}

// within ignores case on macOS, as its usual file system does.
func within(path, dir string) bool {
	if runtime.GOOS == "darwin" {
		path, dir = strings.ToLower(path), strings.ToLower(dir)
	}
	return files.Within(path, dir)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
