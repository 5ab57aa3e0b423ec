package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/sandbox/internal/wire"
)

// What every process may read, where it exists: the libraries that programs load.
var libraryPaths = []string{
	"/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64",
	"/etc/ld.so.cache", "/etc/alternatives",
}

// What every process may read as well: the system's plain data, without which
// libraries silently give other answers. None of it tells of the account or the network.
var dataPaths = []string{
	zoneinfo, "/etc/os-release", "/etc/debian_version", "/etc/services", "/etc/protocols",
	// The types of files, in the places where Python, Go and libmagic look.
	"/etc/mime.types", "/etc/apache2/mime.types", "/etc/apache/mime.types", "/etc/httpd/mime.types", "/etc/httpd/conf/mime.types",
	"/usr/local/etc/mime.types", "/usr/share/mime", "/usr/local/share/mime", "/etc/magic", "/usr/share/misc", "/usr/share/file",
	// Languages, names and fonts. The compiled locales are among the libraries.
	"/usr/share/locale", "/etc/locale.alias", "/usr/share/icu", "/usr/share/iso-codes", "/usr/share/publicsuffix", "/usr/share/dict",
	"/usr/share/fonts", "/usr/share/fontconfig", "/etc/fonts",
}

// What Process adds: the system's programs and their data.
var programPaths = []string{
	"/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/share", "/bin", "/sbin",
	"/usr/local/bin", "/usr/local/libexec", "/usr/local/share",
}

// What any way to the network adds: the certificates that TLS trusts.
var trustPaths = []string{
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf",
	"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust", "/etc/ca-certificates",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
}

// mostMounts keeps a launch, which needs a descriptor for each, below the usual limit of 1024.
const mostMounts = 900

// hostTmp stands for the host's /tmp. Landlock rights pass down a tree, so a
// path that lay in the private /tmp would get all of its rights.
const hostTmp = "/host-tmp"

// An entry is a file or a tree of the host that the process can see.
type entry struct {
	source string
	dir    bool
	access wire.Access
}

// A view is the file system of one launch. Its keys are real paths on the
// host, and each appears inside at the same path unless [view.inside] moves it.
type view struct {
	fence   fence
	covers  covers
	entries map[string]entry
	links   map[string]string
	// listed holds folders that exist only inside, to hold what is shown of them.
	listed map[string]bool
	moved  map[string]string
}

// newView works out what a policy shows, and refuses a grant that breaks its bounds.
func newView(p Policy, machine []string) (*view, error) {
	v := &view{
		fence:   newFence(p, slices.Concat(machine, libraryPaths, dataPaths, programPaths, trustPaths)),
		entries: map[string]entry{},
		links:   map[string]string{},
		listed:  map[string]bool{},
		moved:   map[string]string{},
	}

	// Hidden paths are left out and code is shown from its own source, so no
	// mount may hold either: a mount on top would fall off at a rename on the host.
	var holes []string
	for _, h := range v.fence.hidden {
		holes = append(holes, h.real)
	}
	for _, code := range p.Code {
		holes = append(holes, code.Path)
		if err := v.add(code.Path, code.Source, wire.Read|wire.Execute); err != nil {
			return nil, err
		}
	}
	if p.Alias != "" {
		holes = append(holes, p.Alias)
		v.links[p.Alias] = outsideTmp(p.Command)
	}
	for _, dir := range p.Listed {
		v.listed[dir] = true
	}
	if err := v.showSystem(p, holes); err != nil {
		return nil, err
	}
	for _, grants := range []struct {
		paths  []string
		access wire.Access
	}{{p.Write, wire.Write}, {p.Read, wire.Read}, {p.Workspace.Dirs, workspaceAccess}} {
		for _, path := range grants.paths {
			granted, err := v.fence.grant(path, grants.access)
			if err == nil {
				err = v.show(granted, grants.access, holes)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	for _, path := range p.Sockets {
		socket, err := v.fence.grant(path, wire.Connect)
		if err != nil {
			return nil, err
		}
		v.showLinks(socket, holes)
		v.entries[socket.real] = entry{source: socket.real, access: wire.Connect}
	}
	var err error
	if v.covers, err = findCovers(p); err != nil {
		return nil, err
	}
	// What is mounted by itself can simply be left out.
	for _, path := range v.covers.masked {
		if v.above(path) == 0 {
			delete(v.entries, path)
		}
	}
	if n := len(v.entries) + len(v.links); n > mostMounts {
		return nil, diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the sandbox would need %d mounts, and %d is the most", n, mostMounts).
			Hintf("a folder that holds the project's code or secrets is mounted entry by entry: grant a subfolder, and list folders rather than files")
	}
	// A link that has taken the place of a folder above the code would lead to other code.
	maps.DeleteFunc(v.links, func(link, _ string) bool {
		return files.Within(p.Dir, link) || slices.ContainsFunc(p.Code, func(c Code) bool { return c.Path != link && files.Within(c.Path, link) })
	})
	v.moveWriteOnly()
	return v, nil
}

func (v *view) showSystem(p Policy, holes []string) error {
	paths := slices.Concat(libraryPaths, dataPaths, p.Runtime)
	if p.Process {
		paths = append(paths, programPaths...)
	}
	if p.proxied() {
		paths = append(paths, trustPaths...)
	}
	if v.fence.project != "" {
		holes = append(slices.Clone(holes), v.fence.project)
	}
	for _, path := range paths {
		real, links, err := files.Resolve(path)
		if err != nil {
			continue
		}
		if err := v.show(place{real, links}, wire.Read|wire.Execute, holes); err != nil {
			return err
		}
	}
	return nil
}

func (v *view) showLinks(p place, holes []string) {
	for _, link := range p.links {
		if !slices.ContainsFunc(holes, func(hole string) bool { return files.Within(link.Path, hole) }) {
			v.links[link.Path] = link.Target
		}
	}
}

// show adds a place, with the links that lead to it, and without the holes.
func (v *view) show(p place, access wire.Access, holes []string) error {
	v.showLinks(p, holes)
	if slices.ContainsFunc(holes, func(hole string) bool { return files.Within(p.real, hole) }) {
		return nil
	}
	if !slices.ContainsFunc(holes, func(hole string) bool { return files.Within(hole, p.real) }) {
		return v.add(p.real, p.real, access)
	}
	children, err := os.ReadDir(p.real)
	if err != nil {
		return v.unreachable(p.real, err)
	}
	v.listed[p.real] = true
	for _, child := range children {
		// Bytecode beside code overrides it, and no lock covers it.
		if child.Name() == "__pycache__" {
			continue
		}
		if err := v.show(place{real: filepath.Join(p.real, child.Name())}, access, holes); err != nil {
			return err
		}
	}
	return nil
}

// add records one file, folder or link. It passes over sockets, pipes and devices.
func (v *view) add(path, source string, access wire.Access) error {
	info, err := os.Lstat(source)
	switch {
	case os.IsNotExist(err) && path == source:
		return nil // It went away while its folder was being read.
	case err != nil:
		return v.unreachable(path, err)
	case info.Mode()&fs.ModeSymlink != 0:
		if v.links[path], err = os.Readlink(source); err != nil {
			return v.unreachable(path, err)
		}
	case info.IsDir() || info.Mode().IsRegular():
		v.entries[path] = entry{source, info.IsDir(), access | v.entries[path].access}
	}
	return nil
}

func (v *view) unreachable(path string, err error) error {
	return diag.Errorf(errcode.HandlerSandboxPathInvalid, "cannot show %q in the sandbox: %v", v.fence.name(path), files.Cause(err)).
		Hintf("the account that runs touba needs access to it")
}

// above returns all the rights of the entries that hold a path, which is zero if none does.
func (v *view) above(path string) (access wire.Access) {
	for path != "/" {
		path = filepath.Dir(path)
		access |= v.entries[path].access
	}
	return access
}

// accessAt returns all the rights on a path, which is zero if it is not visible.
func (v *view) accessAt(path string) wire.Access { return v.entries[path].access | v.above(path) }

// sourceOf returns where the host has what is shown at a path. For code that is its copy.
func (v *view) sourceOf(path string) string {
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		if e, found := v.entries[dir]; found {
			return e.source + strings.TrimPrefix(path, dir)
		}
	}
	return path
}

// shows reports whether the host's file or link of that path is visible.
func (v *view) shows(path string) bool {
	return v.accessAt(path) != 0 || v.links[path] != ""
}

// moveWriteOnly takes each write-only folder out from under a listed one,
// whose right to list it would inherit, and leaves a link in its place.
func (v *view) moveWriteOnly() {
	for _, path := range slices.Sorted(maps.Keys(v.entries)) {
		if e := v.entries[path]; !e.dir || e.access != wire.Write || v.above(path) != 0 {
			continue
		}
		for dir := range v.listed {
			if files.Within(path, dir) {
				v.moved[path] = "/.write/" + strconv.Itoa(len(v.moved))
				break
			}
		}
	}
}

// inside returns where a real path of the host appears in the sandbox.
func (v *view) inside(path string) string {
	for from, to := range v.moved {
		if files.Within(path, from) {
			return to + strings.TrimPrefix(path, from)
		}
	}
	return outsideTmp(path)
}

func outsideTmp(path string) string {
	if files.Within(path, "/tmp") {
		return hostTmp + strings.TrimPrefix(path, "/tmp")
	}
	return path
}
