package supplychain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/files"
	"touba/manifest"
)

// Snapshots holds a private copy of the handlers' code and installed
// dependencies, for one run. The copy is hashed as it is made and named by its
// digest, so the bytes that run are the bytes that were hashed, whatever happens
// to the project meanwhile. Each sandbox shows only its own handler's part.
type Snapshots struct {
	layout     *manifest.Layout
	m          *manifest.Manifest
	lock       *Lock
	store, dir string
	pins       pins
	code       map[air.Ref]manifest.Code
	failures   map[air.Ref]error
	// held is the copy, open with a shared lock that keeps it from being cleared.
	held *os.File
}

// TakeSnapshots copies the code, or hashes again a copy that an earlier run
// made, and clears the copies that nothing uses. What a lock pins must be found
// as it is pinned. The rest, and everything if the lock is nil, is taken as it
// is now, and a tool's failure there waits for [Snapshots.Dir].
func TakeSnapshots(l *manifest.Layout, m *manifest.Manifest, k *Lock) (*Snapshots, error) {
	return TakeSnapshotsIn(filepath.Join(l.State(), "code"), l, m, k)
}

// TakeSnapshotsIn is [TakeSnapshots] with the copies kept in a given private folder.
func TakeSnapshotsIn(store string, l *manifest.Layout, m *manifest.Manifest, k *Lock) (*Snapshots, error) {
	// The sandbox mounts no path that has a link in it.
	if parent, _, err := files.Resolve(filepath.Dir(store)); err == nil {
		store = filepath.Join(parent, filepath.Base(store))
	}
	s := &Snapshots{
		layout: l, m: m, lock: k, store: store,
		pins: pins{}, code: map[air.Ref]manifest.Code{}, failures: map[air.Ref]error{},
	}
	survey := newSurvey(l, m, nil)
	for _, tool := range m.ProcessRefs() {
		code, err := m.Code(tool)
		s.code[tool], s.failures[tool] = code, cmp.Or(err, code.NotInstalled)
		if s.failures[tool] == nil {
			s.failures[tool] = survey.pinCode(s.pins, code, k == nil, k == nil || k.runtime() == nil)
		}
	}
	if k != nil {
		maps.Copy(s.pins, k.code())
		if runtime := k.runtime(); runtime != nil {
			maps.Copy(s.pins, runtime.Installed)
		}
	}

	var listing []byte
	for _, path := range s.pins.paths() {
		listing = fmt.Appendf(listing, "%s\x00%s\x00", path, s.pins[path])
	}
	s.dir = filepath.Join(s.store, strings.TrimPrefix(Digest(listing), digestPrefix))
	if err := s.hold(); err != nil {
		if _, explained := errors.AsType[*diag.Diagnostic](err); !explained {
			err = diag.Errorf(codeSnapshotFailed, "cannot copy the handlers' code into .touba/: %v", err).
				Hintf("check the folder's permissions and free space")
		}
		return nil, err
	}
	s.clearStale()
	return s, nil
}

// Dir returns the folder that holds a tool's code, under the paths that it has in the project.
func (s *Snapshots) Dir(tool air.Ref) (string, error) { return s.dir, s.failures[tool] }

// Recheck compares a tool's code in the project with its copy. An unconfined
// handler runs in the project itself, so it is checked before each call.
func (s *Snapshots) Recheck(tool air.Ref) error {
	code, now := s.code[tool], pins{}
	if err := newSurvey(s.layout, s.m, nil).pinCode(now, code, true, true); err != nil {
		return err
	}
	for _, path := range now.paths() {
		if now[path] != s.pins[path] {
			return changedMeanwhile(path)
		}
	}
	roots := slices.Concat(code.Roots, code.Installed)
	for path := range s.pins {
		// The copy may hold another handler's dependencies in this one's folder, which its listing passes over.
		if now[path] == "" && inAny(roots, path) {
			if _, err := os.Lstat(filepath.Join(s.layout.Dir, path)); err != nil {
				return changedMeanwhile(path)
			}
		}
	}
	return nil
}

// Close lets other runs clear the copy.
func (s *Snapshots) Close() { s.held.Close() }
