package gate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/sandbox"
)

// resolvePaths gives each path among the arguments its one real spelling, so
// that no other spelling of a file can select another contract.
func (f *forwarding) resolvePaths(context.Context) (err error) {
	f.rewritePaths(func(name, path string) string {
		real, granted := f.realPath(path)
		if !granted {
			// One answer for every such path, which so tells nothing of the host's files.
			err = diag.Errorf(errcode.McpPathNotGranted, "the argument %q names a path that the MCP server %s is not granted", name, f.Server).
				Hintf("name a file within %s, without `~`", strings.Join(slices.Compact(f.Manifest.Reach(f.Tool.Ref)), " or "))
		}
		return real
	})
	return err
}

func (f *forwarding) rewritePaths(rewrite func(argument, path string) string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(f.Manifest.Servers[f.Server].PathArguments))) {
		switch value := f.arguments[name].(type) {
		case string:
			f.arguments[name] = rewrite(name, value)
		case []any:
			for i, item := range value {
				if path, ok := item.(string); ok {
					value[i] = rewrite(name, path)
				}
			}
		}
	}
}

// moved spells a path below another folder, if it lies below the first. A
// policy knows a file of /tmp by the host's name for it, and a server by the sandbox's.
func moved(path, from, to string) string {
	if files.Within(path, from) {
		return to + path[len(from):]
	}
	return path
}

// realPath starts a relative path at the server's first root or, with none, at the first path that it is granted.
func (f *forwarding) realPath(path string) (real string, granted bool) {
	reach := f.Manifest.Reach(f.Tool.Ref)
	if len(reach) == 0 || strings.HasPrefix(path, "~") || strings.ContainsRune(path, 0) {
		return "", false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(slices.Concat(f.Manifest.Servers[f.Server].Roots, reach)[0], path)
	}
	isGranted := func(path string) bool {
		return slices.ContainsFunc(reach, func(dir string) bool {
			real, _, _ := files.Resolve(dir)
			return files.Within(path, dir) || real != "" && files.Within(path, real)
		})
	}
	if path = moved(filepath.Clean(path), sandbox.HostTmp, "/tmp"); !isGranted(path) {
		return "", false
	}
	real, _, err := files.Resolve(path)
	if (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) && !hasTwin(real) {
		err = nil
	}
	// A link that leads through a missing folder can leave another link in the path.
	_, links, _ := files.Resolve(real)
	return real, err == nil && len(links) == 0 && isGranted(real)
}

// hasTwin reports whether the first part of a path that does not exist does so
// in another Unicode form. Some servers then take the one for the other.
func hasTwin(path string) bool {
	dir := filepath.Dir(path)
	if !exists(dir) {
		return dir != path && hasTwin(dir)
	}
	name := norm.NFC.String(filepath.Base(path))
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return norm.NFC.String(e.Name()) == name })
}
