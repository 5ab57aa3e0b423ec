package files

import (
	"errors"
	"os"
	"syscall"
)

// A LockMode says how a file is locked. It is [Shared] or [Exclusive], with or without [NoWait].
type LockMode int

// The modes of a lock, as flock(2) has them.
const (
	Shared    LockMode = syscall.LOCK_SH
	Exclusive LockMode = syscall.LOCK_EX
	// NoWait fails with [ErrLocked] where the call would wait for another holder.
	NoWait LockMode = syscall.LOCK_NB
	// Unlocked gives a lock up, and leaves the file open.
	Unlocked LockMode = syscall.LOCK_UN
)

// ErrLocked says that another open file holds the lock.
var ErrLocked error = syscall.EWOULDBLOCK

// Lock opens a file or a folder with the flags of [os.OpenFile], and locks it. A new file is private to the account.
// Closing the file releases the lock, and so does the death of the process.
func Lock(path string, flag int, mode LockMode) (*os.File, error) {
	stat := os.Stat
	if flag&syscall.O_NOFOLLOW != 0 {
		stat = os.Lstat
	}
	for {
		f, err := os.OpenFile(path, flag, 0o600)
		if err != nil {
			return nil, err
		}
		err = Relock(f, mode)
		if err == nil && isAt(f, path, stat) {
			return f, nil
		}
		f.Close()
		if err != nil {
			return nil, err
		}
		// The last holder removed or replaced the file meanwhile. A lock on the old file excludes nobody, so try again.
	}
}

// Relock changes the lock on an open file. The kernel may drop the old lock before it grants the new one.
func Relock(f *os.File, mode LockMode) error {
	for {
		err := syscall.Flock(int(f.Fd()), int(mode))
		if !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// IsAt reports whether an open file is still the one at a path. A link to it does not count.
func IsAt(f *os.File, path string) bool { return isAt(f, path, os.Lstat) }

func isAt(f *os.File, path string, stat func(string) (os.FileInfo, error)) bool {
	opened, err := f.Stat()
	if err != nil {
		return false
	}
	current, err := stat(path)
	return err == nil && os.SameFile(opened, current)
}
