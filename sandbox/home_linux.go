package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"touba/sandbox/internal/wire"
)

// homeInside is the same for every process, so that what a server says of itself does not depend on the machine.
const homeInside = "/.home"

// addHome mounts the home, with an empty read-only file or folder in the place of each start-up file.
func (r *root) addHome(p Policy) error {
	if !p.Home.exists() {
		return nil
	}
	r.allow(homeInside, true, wire.Read|wire.Write)
	if p.Home.Temporary {
		r.add("--size", strconv.FormatInt(p.Limits.TmpMB.Value<<20, 10), "--tmpfs", homeInside)
		return nil
	}

	// A folder that is a mount point cannot be renamed, and so cannot take its covers with it.
	parents := []string{"."}
	for _, name := range slices.Concat(startupFolders, startupFiles) {
		for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
			parents = append(parents, dir)
		}
	}
	slices.Sort(parents)
	for _, name := range slices.Compact(parents) {
		source := filepath.Join(p.Home.Dir, name)
		if err := os.MkdirAll(source, 0o700); err != nil {
			return err
		}
		if err := r.mount("--bind-fd", source, filepath.Join(homeInside, name)); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(startupFolders, startupFiles) {
		if err := r.addEmpty(filepath.Join(homeInside, name), slices.Contains(startupFolders, name), "0555"); err != nil {
			return err
		}
	}
	return nil
}
