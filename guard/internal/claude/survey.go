package claude

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"touba/flow"
)

// maxMasksInFolder is how many paths are hidden one by one in a folder with changed files. Above it the folder is hidden.
const maxMasksInFolder = 32

// survey returns the real paths below some folders that an agent with this label may not read.
func (h *Host) survey(roots []string, held flow.Label) (closed []string) {
	if h.Observe {
		return nil
	}
	// visit reports whether all of a path is closed, which then stands for what it holds.
	changedFiles := 0
	var visit func(path string, kind fs.FileMode) bool
	visit = func(path string, kind fs.FileMode) bool {
		before, changedBefore := len(closed), changedFiles
		switch {
		case slices.Contains(h.places.hidden, path):
			return false
		case kind&fs.ModeSymlink != 0:
			// A link shows only what its target does, unless the policy restricts its own name.
			if target, err := filepath.EvalSymlinks(path); err == nil && h.noteLink(path, target, held) && withinAny(target, roots) {
				closed = append(closed, target)
			}
			return !h.readable(path, held)
		case !kind.IsDir():
			if h.readable(path, held) {
				return false
			}
			if h.isChanged(path, held) {
				changedFiles++
			}
		default:
			// A folder that cannot be listed is closed, since a command could open it again.
			entries, err := os.ReadDir(path)
			if os.IsNotExist(err) {
				return true
			}
			whole := true
			for _, entry := range entries {
				whole = visit(filepath.Join(path, entry.Name()), entry.Type()) && whole
			}
			// The name stands for any file that the folder may get later.
			whole = whole && !h.readable(filepath.Join(path, "\x01"), held)
			// A build can change thousands of files, and each hidden path costs a mount.
			crowded := changedFiles > changedBefore && len(closed)-before > maxMasksInFolder
			if err == nil && (slices.Contains(roots, path) || !whole && !crowded) {
				return false
			}
			closed = append(closed[:before], slices.DeleteFunc(closed[before:], func(inner string) bool { return withinAny(inner, []string{path}) })...)
		}
		closed = append(closed, path)
		return true
	}
	for _, root := range roots {
		if info, err := os.Lstat(root); err == nil {
			visit(root, info.Mode().Type())
		}
	}
	return closed
}

// noteLink reports whether the policy closes a link's target by the link's name. It
// remembers such a link for the rest of the launch, so that removing it does not open the target.
func (h *Host) noteLink(link, target string, held flow.Label) bool {
	var below string
	if info, err := os.Stat(target); err == nil && info.IsDir() && h.nameReadable(link, h.policy.Start) {
		below = "/\x01" // The name stands for any file in the folder.
	}
	if !h.nameReadable(link+below, h.policy.Start) && h.readContract(link+below) != h.readContract(target+below) && !slices.Contains(h.links[target], link) {
		h.links[target] = append(h.links[target], link)
	}
	return !h.nameReadable(link+below, held)
}

// namesOf returns a path, and its names through the restricted links that lead to it or to a folder above it.
func (h *Host) namesOf(path string) []string {
	names := []string{path}
	for target := path; len(h.links) > 0 && target != filepath.Dir(target); target = filepath.Dir(target) {
		for _, link := range h.links[target] {
			names = append(names, link+path[len(target):])
		}
	}
	return names
}
