package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Locked reports whether the project is held to a lock. It is if it has one, if one was named,
// or if a signature or the mark shows that it had one. A lock that is absent or cannot be
// examined then fails to load, so deleting a file never turns the checks off.
func (l *Layout) Locked() bool {
	return l.HasCustomLock() || slices.ContainsFunc([]string{l.Lock, l.Signature(), l.LockMarker()}, func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
	})
}

// HasCustomLock reports whether the lock is another file than the usual one.
func (l *Layout) HasCustomLock() bool { return l.Lock != l.path(lockName) }

// Signature returns the file of the lock's signature.
func (l *Layout) Signature() string { return strings.TrimSuffix(l.Lock, ".json") + ".sigstore.json" }

// LockMarker returns the empty file whose presence says that the project has been locked.
func (l *Layout) LockMarker() string { return filepath.Join(l.State(), "locked") }

// DefaultSecrets returns the secrets file that is used when none is named.
func (l *Layout) DefaultSecrets() string { return l.path(secretsName) }

// Hide keeps more files from every process. It is called before any policy is made. Nil policies start no process.
func (ps *Policies) Hide(path string) {
	if ps != nil && !slices.Contains(ps.hidden, path) {
		ps.hidden = append(ps.hidden, path)
	}
}
