package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/sandbox/internal/wire"
)

// workspaceAccess is what a build needs: to run what it has made, and to make links.
const workspaceAccess = wire.Read | wire.Write | wire.Execute | wire.Scratch

// A cover is a mount on top of what the view shows.
type cover int

// The covers. Where two fall on one path, the later in this list wins.
const (
	// pinned leaves a path writable. A mount point cannot be renamed, so the process
	// cannot move what lies below it out from under its name.
	pinned cover = iota + 1
	frozen
	sealed
	// emptied is sealed for a folder that may still be listed, so that a walk of the tree does not fail on it.
	emptied
)

// addCovers mounts the frozen and the masked paths over what the view shows, and pins each writable folder above one.
func (r *root) addCovers(v *view, p Policy) error {
	plan := map[string]cover{}
	add := func(path string, kind cover) {
		if v.accessAt(path) == 0 {
			return
		}
		plan[path] = max(plan[path], kind)
		for dir := filepath.Dir(path); v.above(dir)&wire.Write != 0; dir = filepath.Dir(dir) {
			plan[dir] = max(plan[dir], pinned)
		}
	}
	for _, file := range v.covers.frozen {
		if !r.dry {
			held, err := holdPlaceholder(file)
			if err != nil {
				return v.unreachable(file.Path, err)
			}
			if held != nil {
				r.placeholders = append(r.placeholders, held)
			}
		}
		if _, err := os.Lstat(file.Path); os.IsNotExist(err) {
			continue
		}
		add(file.Path, frozen)
		for _, path := range v.covers.writable {
			if path != file.Path && files.Within(path, file.Path) {
				plan[path] = max(plan[path], pinned)
			}
		}
	}
	for _, path := range p.Workspace.ReadOnly {
		add(path, frozen)
	}
	for _, path := range p.Workspace.Masked {
		add(path, sealed)
	}
	for _, path := range v.covers.masked {
		add(path, emptied)
	}
	if n := len(plan) + len(v.entries); n > mostMounts {
		return diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "the sandbox would need %d mounts, and %d is the most", n, mostMounts).
			Hintf("each repository, project and restricted file in a granted folder needs some: grant a smaller folder, and restrict whole folders rather than single files")
	}

	for _, path := range slices.Sorted(maps.Keys(plan)) {
		// outer is the strictest cover between the path and the write path that holds it, or any mask above it.
		var outer cover
		for dir, named := path, false; dir != "/"; {
			named = named || slices.Contains(v.covers.writable, dir)
			dir = filepath.Dir(dir)
			if !named || plan[dir] >= sealed {
				outer = max(outer, plan[dir])
			}
		}
		if outer >= sealed || outer == frozen && plan[path] <= frozen {
			continue
		}
		if err := r.addCover(v, path, plan[path]); err != nil {
			return v.unreachable(path, err)
		}
	}
	return nil
}

func (r *root) addCover(v *view, path string, kind cover) error {
	// Bubblewrap would create a path that is absent, and follow a link.
	source := v.sourceOf(path)
	f, err := openPath(source)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return err
	}
	if kind != pinned {
		r.covered[source] = info
	}
	if kind < sealed {
		r.pass(map[cover]string{pinned: "--bind-fd", frozen: "--ro-bind-fd"}[kind], f, v.inside(path))
		return nil
	}
	f.Close()
	if kind == emptied && info.IsDir() {
		return r.addEmpty(v.inside(path), true, "0555")
	}
	return r.addEmpty(v.inside(path), info.IsDir(), "0000")
}

// replaced reports whether the host has put another file in the place of one of these, as git and most editors
// do when they save. The kernel then drops a mount on that file, and a mount of it keeps the old contents.
func replaced(known map[string]fs.FileInfo) bool {
	for path, info := range known {
		if now, err := os.Lstat(path); err == nil && !os.SameFile(info, now) {
			return true
		}
	}
	return false
}

// addEmpty mounts an empty read-only file or folder with the given permissions.
func (r *root) addEmpty(target string, dir bool, permissions string) error {
	if dir {
		r.add("--perms", permissions, "--tmpfs", target, "--remount-ro", target)
		return nil
	}
	empty, err := memoryFile("")
	if err == nil {
		r.add("--perms", permissions)
		r.pass("--ro-bind-data", empty, target)
	}
	return err
}
