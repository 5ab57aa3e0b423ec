package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Sources returns the .tb files that a build finds below a folder. It follows
// links, and skips hidden names. It also returns each link to a folder or to
// nothing, since a source could be added behind it. A missing folder has no
// sources. After an error it still returns all that it found.
func Sources(dir string) (sources, links []string, err error) {
	entered := map[string]bool{}
	var enter func(dir string)
	enter = func(dir string) {
		real, _, _ := Resolve(dir)
		if entered[real] {
			return
		}
		entered[real] = true
		entries, failure := os.ReadDir(dir)
		if !errors.Is(failure, fs.ErrNotExist) {
			err = cmp.Or(err, failure)
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), ".") {
				continue
			}
			path, isDir := filepath.Join(dir, entry.Name()), entry.IsDir()
			if entry.Type() == fs.ModeSymlink {
				info, absent := os.Stat(path)
				isDir = absent == nil && info.IsDir()
				if isDir || absent != nil {
					links = append(links, path)
				}
			}
			if isDir {
				enter(path)
			} else if filepath.Ext(path) == ".tb" {
				sources = append(sources, path)
			}
		}
	}
	enter(dir)
	return sources, links, err
}
