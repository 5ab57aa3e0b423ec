package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"touba/internal/autorun"
	"touba/internal/files"
)

// A placeholder is created on the host for a read-only path that does not exist, such as a missing hooks
// folder. A mount needs an existing path, and without the mount the process could create the path itself.
// Other launches recognise a placeholder by its sticky bit.
//
// Removing a placeholder drops every sandbox's mount on it. So each launch that relies on it holds a
// shared lock, and the last one to end removes it.
type placeholder struct {
	autorun.File
	parent, lock *os.File
}

// maxPlaceholderTries bounds the wait for another launch that is removing the same placeholder.
const maxPlaceholderTries = 500

// holdPlaceholder creates a placeholder if the path does not exist, or locks the one that is there. It
// returns nil if the path holds an ordinary file, or if no process of this account could create the path.
func holdPlaceholder(file autorun.File) (_ *placeholder, err error) {
	if info, err := os.Lstat(file.Path); err == nil && info.Mode()&fs.ModeSticky == 0 {
		return nil, nil
	}
	p := &placeholder{File: file}
	if p.parent, err = openPath(filepath.Dir(file.Path)); err != nil {
		return nil, err
	}
	for range maxPlaceholderTries {
		err = p.create()
		made := err == nil
		if made || errors.Is(err, fs.ErrExist) {
			err = p.join()
		}
		if err == nil && (made || p.isUntouched()) {
			return p, nil
		}
		p.lock.Close()
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	defer p.parent.Close()
	// Missing write permission is enough only if another account owns the folder, since an owner can change
	// it.
	var parent unix.Stat_t
	if errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission) && unix.Fstat(int(p.parent.Fd()), &parent) == nil && int(parent.Uid) != os.Geteuid() {
		return nil, nil
	}
	return nil, err
}

// pathIn returns the path of a name in the parent folder. It goes through the parent's descriptor, so a
// link that appears higher up cannot redirect it.
func (p *placeholder) pathIn(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", p.parent.Fd(), name)
}

func (p *placeholder) path() string { return p.pathIn(filepath.Base(p.Path)) }

func (p *placeholder) create() error {
	if _, err := os.Lstat(p.path()); err == nil {
		return fs.ErrExist
	}
	if p.Dir {
		return os.Mkdir(p.path(), 0o777|fs.ModeSticky)
	}
	// The file is written under another name first, so that git on the host never reads it half written.
	draft := p.pathIn(".touba-" + rand.Text())
	defer os.Remove(draft)
	if err := os.WriteFile(draft, []byte(p.Text), 0o666|fs.ModeSticky); err != nil {
		return err
	}
	err := unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, p.path(), unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		return os.Link(draft, p.path()) // NFS has no such rename.
	}
	return err
}

// join takes the shared lock, and makes sure that the placeholder was not removed meanwhile.
func (p *placeholder) join() (err error) {
	if p.lock, err = os.OpenFile(p.path(), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0); err != nil {
		return err
	}
	if err := files.Relock(p.lock, files.Shared|files.NoWait); err != nil {
		return err
	}
	if !files.IsAt(p.lock, p.path()) {
		return fs.ErrNotExist
	}
	return nil
}

// isUntouched reports whether a file still has the placeholder's text. A folder always counts as
// untouched, because removing it fails unless it is empty.
func (p *placeholder) isUntouched() bool {
	info, err := p.lock.Stat()
	if err != nil || info.IsDir() {
		return err == nil
	}
	text := make([]byte, len(p.Text)+1)
	n, _ := p.lock.ReadAt(text, 0) // It ends early.
	return string(text[:n]) == p.Text
}

// release gives up the lock, and removes the placeholder if no other launch uses it. The sandbox must have
// ended.
func (p *placeholder) release() {
	defer p.parent.Close()
	defer p.lock.Close()
	// Unlocking first ensures that one of two launches that end together gets the exclusive lock.
	_ = files.Relock(p.lock, files.Unlocked)
	if files.Relock(p.lock, files.Exclusive|files.NoWait) == nil && files.IsAt(p.lock, p.path()) && p.isUntouched() {
		os.Remove(p.path())
	}
}
