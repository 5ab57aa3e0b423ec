package claude

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"touba/internal/files"
)

// A pathSnapshot records the state of each file and folder on a path that a command could change. A read is checked
// afterwards against it, since a result can still be withheld then.
type pathSnapshot map[string]fileStamp

// A fileStamp changes when its file is renamed or replaced. No command can set a ctime back.
type fileStamp struct {
	inode   uint64
	changed unix.Timespec
}

func stampOf(path string) fileStamp {
	var info unix.Stat_t
	_ = unix.Lstat(path, &info) // An absent file gets the zero stamp.
	return fileStamp{info.Ino, info.Ctim}
}

// snapshot records a path, with every link on it. If the path cannot be recorded reliably, the result always counts as changed.
func (p *launchPaths) snapshot(path, real string) pathSnapshot {
	_, links, _ := files.Resolve(path)
	paths, unreliable := []string{real}, pathSnapshot{path: {}}
	for _, link := range links {
		// In a target such as "folder/../file", the folder would not be recorded, yet replacing it changes the result.
		if strings.Contains(link.Target, "..") && link.Target != filepath.Clean(link.Target) {
			return unreliable
		}
		paths = append(paths, link.Path)
	}
	t := pathSnapshot{}
	for _, path := range paths {
		for ; files.WithinAny(path, p.writable) && !slices.Contains(p.writable, path); path = filepath.Dir(path) {
			t[path] = stampOf(path)
		}
	}
	// The path is resolved again, in case it changed while the stamps were taken.
	if now, linksNow, _ := files.Resolve(path); now != real || !slices.Equal(linksNow, links) {
		return unreliable
	}
	return t
}

// changed reports whether a command may have swapped in a link between the decision and the read.
func (t pathSnapshot) changed() bool {
	for path, before := range t {
		if now := stampOf(path); now != before || before == (fileStamp{}) {
			return true
		}
	}
	return false
}
