package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"touba/sandbox/internal/wire"
)

// homeInside is the same on every machine, because an MCP server may mention its home in definitions that
// the lock pins.
const homeInside = "/.home"

// addHome mounts the home, and covers each start-up file or folder with an empty read-only one.
func (r *mountPlan) addHome(p Policy) error {
	if !p.Home.exists() {
		return nil
	}
	r.allow(homeInside, true, wire.Read|wire.Write)
	if p.Home.Temporary {
		r.add("--size", strconv.FormatInt(p.Limits.TmpMB.Value<<20, 10), "--tmpfs", homeInside)
		return nil
	}

	// Each parent folder becomes a mount point, which cannot be renamed. The process could otherwise move it
	// aside, and create a start-up file in a new folder of the same name.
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
