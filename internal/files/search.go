package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// maxNamesInFolder keeps one huge folder from using up a whole search.
	maxNamesInFolder = 4000
	maxNames         = 20_000
)

// Search lists folders breadth first from root, so the nearest come first, and
// follows no link. It stops after maxFolders folders or 20,000 names, so its
// cost does not grow with the tree. visit gets each folder with its entries, and
// reports whether to go below it. Folders of git and of npm are not entered.
//
// It returns the account's own folders whose permissions keep it out. A writer
// could have set those to hide what they hold, and could set them back.
func Search(root string, maxFolders int, visit func(dir string, entries []fs.DirEntry) bool) (closed []string) {
	queue, names := []string{root}, 0
	for i := 0; i < len(queue) && i < maxFolders && names < maxNames; i++ {
		if Closed(queue[i]) {
			closed = append(closed, queue[i])
			continue
		}
		f, err := os.OpenFile(queue[i], os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		entries, _ := f.ReadDir(maxNamesInFolder) // An empty folder gives an error too.
		f.Close()
		names += len(entries)
		if !visit(queue[i], entries) {
			continue
		}
		for _, entry := range entries {
			if entry.IsDir() && entry.Name() != ".git" && entry.Name() != "node_modules" {
				queue = append(queue, filepath.Join(queue[i], entry.Name()))
			}
		}
	}
	return closed
}

// Closed reports whether a path is a folder of the account's own that it may not list or enter.
func Closed(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode().Perm()&0o500 == 0o500 || os.Geteuid() == 0 {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// ClosedAbove returns the folder, at or above a path, for which [Closed] holds, or "".
func ClosedAbove(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		if Closed(path) {
			return path
		}
	}
	return ""
}
