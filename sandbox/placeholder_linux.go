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

// A placeholder stands in for a frozen path that is absent, since only what exists
// can be covered by a mount. It has the sticky bit, by which other launches know it.
//
// Removing it on the host would drop every sandbox's mount on it. So each launch
// that relies on it holds a shared lock, and the last to end removes it.
type placeholder struct {
	autorun.File
	parent, lock *os.File
}

// maxPlaceholderTries bounds the wait for another launch that is removing the same placeholder.
const maxPlaceholderTries = 500

// holdPlaceholder makes a placeholder if the path is absent, or joins the one
// that is there. It returns nil if the path holds something else, or if no process of the account could make it.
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
	// An owner could give itself the right to write.
	var parent unix.Stat_t
	if errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission) && unix.Fstat(int(p.parent.Fd()), &parent) == nil && int(parent.Uid) != os.Geteuid() {
		return nil, nil
	}
	return nil, err
}

// at spells a name in the parent by its descriptor, so that no link that appears above it leads elsewhere.
func (p *placeholder) at(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", p.parent.Fd(), name)
}

func (p *placeholder) path() string { return p.at(filepath.Base(p.Path)) }

func (p *placeholder) create() error {
	if _, err := os.Lstat(p.path()); err == nil {
		return fs.ErrExist
	}
	if p.Dir {
		return os.Mkdir(p.path(), 0o777|fs.ModeSticky)
	}
	// Git on the host must never see it half written.
	draft := p.at(".touba-" + rand.Text())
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

// isUntouched reports whether a file still has the placeholder's text. A folder that is not empty is never removed anyway.
func (p *placeholder) isUntouched() bool {
	info, err := p.lock.Stat()
	if err != nil || info.IsDir() {
		return err == nil
	}
	text := make([]byte, len(p.Text)+1)
	n, _ := p.lock.ReadAt(text, 0) // It ends early.
	return string(text[:n]) == p.Text
}

// release is called once the sandbox's tree has ended.
func (p *placeholder) release() {
	defer p.parent.Close()
	defer p.lock.Close()
	// Letting go first means that of two launches that end at once, one gets the lock.
	_ = files.Relock(p.lock, files.Unlocked)
	if files.Relock(p.lock, files.Exclusive|files.NoWait) == nil && files.IsAt(p.lock, p.path()) && p.isUntouched() {
		os.Remove(p.path())
	}
}
