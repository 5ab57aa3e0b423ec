package supplychain

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
)

// Snapshots holds a private copy of the handlers' code and installed dependencies, for one run. Each file is hashed while it
// is copied, so the bytes that run are the bytes that were checked, even if the project changes meanwhile. The copy's folder
// is named by the digest of all its pins, so runs of the same code share it. Each sandbox shows only its own handler's part.
type Snapshots struct {
	layout     *manifest.Layout
	m          *manifest.Manifest
	lock       *Lock
	store, dir string
	pins       pins
	code       map[air.Ref]manifest.Code
	failures   map[air.Ref]error
	// lockedDir is the copy's folder, held open with a shared lock so that no other run deletes it.
	lockedDir *os.File
}

// TakeSnapshots copies the code into store, a private folder, or hashes again a copy that an earlier run made there.
// It also deletes the copies that nothing uses. A file that the lock pins must match its pin. Any other file, and
// every file if the lock is nil, is copied as it is now, and a problem with it is returned later by [Snapshots.Dir].
func TakeSnapshots(store string, l *manifest.Layout, m *manifest.Manifest, k *Lock) (*Snapshots, error) {
	// The sandbox refuses to mount a path that has a link in it.
	if parent, _, err := files.Resolve(filepath.Dir(store)); err == nil {
		store = filepath.Join(parent, filepath.Base(store))
	}
	s := &Snapshots{
		layout: l, m: m, lock: k, store: store,
		pins: pins{}, code: map[air.Ref]manifest.Code{}, failures: map[air.Ref]error{},
	}
	found := s.newInventory()
	installedPinned := k != nil && (!k.isVersion1() || k.runtime() != nil)
	for _, tool := range m.ProcessRefs() {
		code, err := m.Code(tool)
		s.code[tool], s.failures[tool] = code, cmp.Or(err, code.NotInstalled)
		if s.failures[tool] == nil {
			s.failures[tool] = found.pinCode(s.pins, code, k == nil, !installedPinned)
		}
	}
	if k != nil {
		maps.Copy(s.pins, k.code())
		maps.Copy(s.pins, k.installed())
		if runtime := k.runtime(); runtime != nil {
			maps.Copy(s.pins, runtime.Installed)
		} else if err := s.pinVenvConfigs(); err != nil {
			return nil, err
		}
	}

	var listing []byte
	for _, path := range s.pins.paths() {
		listing = fmt.Appendf(listing, "%s\x00%s\x00", path, s.pins[path])
	}
	s.dir = filepath.Join(s.store, strings.TrimPrefix(Digest(listing), digestPrefix))
	if err := s.acquire(); err != nil {
		if _, explained := errors.AsType[*diag.Diagnostic](err); !explained {
			err = diag.Errorf(errcode.HandlerSnapshotFailed, "cannot copy the handlers' code into .touba/: %v", err).
				Hintf("check the folder's permissions and free space")
		}
		return nil, err
	}
	s.clearStale()
	return s, nil
}

func (s *Snapshots) newInventory() *inventory {
	found := newInventory(s.layout, s.m, nil)
	found.keepInstallerRecords = s.lock == nil || s.lock.isVersion1()
	return found
}

// pinVenvConfigs pins each pyvenv.cfg as it is on this machine, after checking the one setting that the lock pins.
func (s *Snapshots) pinVenvConfigs() error {
	for name, want := range s.lock.installed() {
		if !isVenvConfig(name) {
			continue
		}
		config, err := files.Read(inProject(s.layout, name), maxMetadataSize)
		if err != nil || venvPin(config) != want {
			return changedSinceHashed(name)
		}
		now, _ := newHasher().pin(inProject(s.layout, name), io.Discard) // The copy reports a failure.
		if now.digest() != Digest(withoutVenvLocation(config)) {
			return changedSinceHashed(name)
		}
		s.pins[name] = now
	}
	return nil
}

// Environment returns the variables that stop Python from running cached bytecode, which is not pinned, in place of pinned
// sources. The sandbox shows no __pycache__. An unconfined process sees the project's, so under a lock it gets a private
// cache instead.
func (s *Snapshots) Environment(unconfined bool) []string {
	if unconfined && s.lock != nil {
		return []string{"PYTHONPYCACHEPREFIX=" + manifest.BytecodeDir(s.dir)}
	}
	return []string{"PYTHONDONTWRITEBYTECODE=1"}
}

// Dir returns the folder that holds a tool's code, under the paths that it has in the project.
func (s *Snapshots) Dir(tool air.Ref) (string, error) { return s.dir, s.failures[tool] }

// Recheck compares a tool's code in the project with its copy. An unconfined
// handler runs in the project itself, so it is checked before each call.
func (s *Snapshots) Recheck(tool air.Ref) error {
	code, now := s.code[tool], pins{}
	if err := s.newInventory().pinCode(now, code, true, true); err != nil {
		return err
	}
	for _, path := range now.paths() {
		if now[path] != s.pins[path] {
			return changedSinceHashed(path)
		}
	}
	roots := slices.Concat(code.Roots, code.Installed)
	for path := range s.pins {
		// The copy may hold another handler's dependencies within this handler's folder. The listing skips those, so a file
		// counts as removed only if it is really gone.
		if now[path] == "" && inAny(roots, path) {
			if _, err := os.Lstat(filepath.Join(s.layout.Dir, path)); err != nil {
				return changedSinceHashed(path)
			}
		}
	}
	return nil
}

// Close allows other runs to delete the copy.
func (s *Snapshots) Close() { s.lockedDir.Close() }
