package mcp

import (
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

// ResolvePaths rewrites each of the server's "path_arguments" as a real, absolute
// path, so that another name for the same file cannot select another contract.
func (r *Request) ResolvePaths() (err error) {
	r.rewritePaths(func(name, path string) string {
		real, granted := r.realPath(path)
		if !granted {
			// Every such path gets the same answer, so that the agent learns nothing about the host's files.
			err = diag.Errorf(errcode.McpPathNotGranted, "the argument %q names a path that the MCP server %s is not granted", name, r.server).
				Hintf("name a file within %s, without `~`", strings.Join(slices.Compact(r.manifest.GrantedPaths(r.ref)), " or "))
		}
		return real
	})
	return err
}

func (r *Request) rewritePaths(rewrite func(argument, path string) string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.manifest.Servers[r.server].PathArguments))) {
		switch value := r.arguments[name].(type) {
		case string:
			r.arguments[name] = rewrite(name, value)
		case []any:
			for i, item := range value {
				if path, ok := item.(string); ok {
					value[i] = rewrite(name, path)
				}
			}
		}
	}
}

// replaceRoot moves a path from one folder to another, if it lies in the first. A
// policy knows a file of /tmp by the host's name for it, and a server by the sandbox's.
func replaceRoot(path, from, to string) string {
	if files.Within(path, from) {
		return to + path[len(from):]
	}
	return path
}

// realPath starts a relative path at the server's first root or, with none, at the first path that it is granted.
func (r *Request) realPath(path string) (real string, granted bool) {
	reach := r.manifest.GrantedPaths(r.ref)
	if len(reach) == 0 || strings.HasPrefix(path, "~") || strings.ContainsRune(path, 0) {
		return "", false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(slices.Concat(r.manifest.Servers[r.server].Roots, reach)[0], path)
	}
	isGranted := func(path string) bool {
		return slices.ContainsFunc(reach, func(dir string) bool {
			real, _, _ := files.Resolve(dir)
			return files.Within(path, dir) || real != "" && files.Within(path, real)
		})
	}
	path = replaceRoot(filepath.Clean(path), sandbox.HostTmp, "/tmp")
	if !isGranted(path) {
		return "", false
	}
	real, _, err := files.Resolve(path)
	if (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) && !hasUnicodeVariant(real) {
		err = nil
	}
	// A link that leads through a missing folder can leave another link in the path.
	_, links, _ := files.Resolve(real)
	return real, err == nil && len(links) == 0 && isGranted(real)
}

// hasUnicodeVariant reports whether the first missing component of a path exists in another
// Unicode form. Some servers would open that file, whose contract the policy has not applied.
func hasUnicodeVariant(path string) bool {
	dir := filepath.Dir(path)
	if !files.Exists(dir) {
		return dir != path && hasUnicodeVariant(dir)
	}
	name := norm.NFC.String(filepath.Base(path))
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return norm.NFC.String(e.Name()) == name })
}
