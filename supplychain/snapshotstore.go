package supplychain

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/lazy"
	"touba/manifest"
)

// acquire makes sure that s.dir is an exact copy, and locks it against deletion. An existing copy is hashed again, because
// it could have been changed since an earlier run. If it does not match, it is replaced.
func (s *Snapshots) acquire() error {
	dir := s.dir
	if err := os.MkdirAll(s.store, 0o700); err != nil {
		return err
	}
	// A repository can contain a link at this path, which could put the copy where a handler may write.
	if _, err := os.Readlink(s.store); err == nil {
		return diag.Errorf(errcode.HandlerSnapshotFailed, "it is a link, and the handlers' code is copied only into a folder of touba's own").
			In(s.layout.Name(s.store)).Hintf("remove the link; to keep the copies on another disk, move the whole folder that holds it")
	}
	// Another run may create or delete the same copy at any moment, so this can take a few attempts.
	var err error
	for range 8 {
		var held *os.File
		if held, err = lockDir(dir, files.Shared); err == nil {
			if s.intact() {
				s.lockedDir = held
				return nil
			}
			held.Close()
			s.discard(dir)
		}
		if held, err = s.copyInto(dir); err == nil {
			s.lockedDir = held
			return nil
		}
		if !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// lockDir opens and locks a folder. It follows no link.
func lockDir(dir string, mode files.LockMode) (*os.File, error) {
	return files.Lock(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, mode)
}

// intact reports whether the copy holds exactly the pinned files.
func (s *Snapshots) intact() bool {
	paths, err := listTree(s.dir, s.dir, func(fs.DirEntry) bool { return true })
	if err != nil || len(paths) != len(s.pins) {
		return false
	}
	for i, found := range hashAll(s.dir, paths, nil) {
		if found.err != nil || found.pin != s.pins[paths[i]] {
			return false
		}
	}
	return true
}

// copyInto builds a copy beside dir, moves it into place, and returns it locked.
func (s *Snapshots) copyInto(dir string) (*os.File, error) {
	draft, err := os.MkdirTemp(s.store, "draft-")
	if err != nil {
		return nil, err
	}
	held, err := lockDir(draft, files.Shared)
	if err != nil {
		return nil, err
	}
	if err = s.fill(draft); err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		_ = os.RemoveAll(draft) // A later run deletes what is left.
		held.Close()
		return nil, err
	}
	return held, nil
}

func (s *Snapshots) fill(draft string) error {
	// os.Root stops a pinned link from redirecting a later file to outside the copy.
	root, err := os.OpenRoot(draft)
	if err != nil {
		return err
	}
	defer root.Close()
	paths := s.pins.paths()
	errs := make([]error, len(paths))
	inParallel(len(paths), func(i int, h *hasher) {
		errs[i] = s.copyFile(root, paths[i], h)
	})
	return cmp.Or(errs...)
}

func (s *Snapshots) copyFile(root *os.Root, path string, h *hasher) error {
	want := s.pins[path]
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if target, isLink := want.link(); isLink {
		return root.Symlink(target, path)
	}
	mode := fs.FileMode(0o444)
	if want.executable() {
		mode = 0o555
	}
	out, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	found, err := h.pin(filepath.Join(s.layout.Dir, path), out)
	err = errors.Join(err, out.Close())
	switch {
	case err != nil && !isAbsent(err) && !errors.Is(err, errNotRegular):
		return files.Cause(err)
	case found != want:
		return changedSinceHashed(path)
	}
	return nil
}

func changedSinceHashed(path string) error {
	return diag.Errorf(errcode.HandlerChanged, "it has changed since this run hashed it").In(path).
		Hintf("run again when nothing is writing to it")
}

// discard renames a copy before it deletes it, so that no other run sees it half deleted.
func (s *Snapshots) discard(dir string) {
	trash, err := os.MkdirTemp(s.store, "trash-")
	if err != nil {
		return
	}
	_ = os.Rename(dir, filepath.Join(trash, "old")) // Another run may have been first.
	_ = os.RemoveAll(trash)                         // A later run deletes what is left.
}

// snapshotFolderName matches the folders that this package makes. Only those are deleted, because the state folder may be a
// link to a folder that holds other things.
var snapshotFolderName = lazy.Regexp(`^([0-9a-f]{64}(-bytecode)?|(draft|trash)-\d+)$`)

// clearStale deletes the copies that no run has locked.
func (s *Snapshots) clearStale() {
	entries, _ := os.ReadDir(s.store)
	for _, entry := range entries {
		dir := filepath.Join(s.store, entry.Name())
		if dir == s.dir || dir == manifest.BytecodeDir(s.dir) || !snapshotFolderName().MatchString(entry.Name()) {
			continue
		}
		if unused, err := lockDir(dir, files.Exclusive|files.NoWait); err == nil {
			s.discard(dir)
			unused.Close()
		}
	}
}
