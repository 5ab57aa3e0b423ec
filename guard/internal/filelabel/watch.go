package filelabel

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"touba/flow"
	"touba/internal/files"
	"touba/internal/jsonenc"
)

// Watch gives an audience to every file below a folder that changes before done is called.
// If done fails or is never called, the next use of the store closes the watch.
func (s Store) Watch(folder string, audience flow.Audience) (done func() error, err error) {
	watch := &record{Version: formatVersion, Folder: []byte(folder), Audience: audience, Watching: true}
	walk(folder, func(path string, _ fs.FileInfo) {
		watch.Before = append(watch.Before, fingerprint(path))
	})
	slices.Sort(watch.Before)

	path := filepath.Join(s.dir, rand.Text()+watchSuffix)
	// The kernel drops this lock if the process dies, which tells others that the watch is abandoned.
	var owner *os.File
	err = s.locked(func() error {
		if _, err := files.Replace(path, jsonenc.Must(watch)); err != nil {
			return err
		}
		owner, err = files.Lock(path, os.O_RDONLY, files.Exclusive)
		return err
	})
	if err != nil {
		return nil, err
	}
	return func() error {
		defer owner.Close()
		changed := watch.changes()
		return s.locked(func() error { return s.closeWatch(path, changed) })
	}, nil
}

// changes returns a record of what has changed since a watch began.
func (r *record) changes() *record {
	changed := &record{Folder: r.Folder, Audience: r.Audience}
	walk(string(r.Folder), func(path string, info fs.FileInfo) {
		switch {
		case contains(r.Before, fingerprint(path)):
		case info.IsDir():
			changed.Trees = append(changed.Trees, hash(path))
		default:
			changed.Files = append(changed.Files, hash(path))
		}
	})
	return changed
}

// closeWatch stores the changes before it removes the watch, so that a crash between the two loses nothing.
func (s Store) closeWatch(path string, changed *record) error {
	if err := s.merge(changed); err != nil {
		return err
	}
	return os.Remove(path)
}

// closeAbandonedWatches closes the watches of guards that have died. Their commands died with them.
func (s Store) closeAbandonedWatches() error {
	paths, err := s.list(watchSuffix)
	if err != nil {
		return err
	}
	for _, path := range paths {
		lock, err := files.Lock(path, os.O_RDONLY, files.Exclusive|files.NoWait)
		if errors.Is(err, files.ErrLocked) {
			continue
		}
		if err != nil {
			return err
		}
		lock.Close()
		watch, err := read(path)
		if err != nil {
			return err
		}
		if err := s.closeWatch(path, watch.changes()); err != nil {
			return err
		}
	}
	return nil
}

// holdsData leaves out links and empty files, such as the placeholders that the sandbox creates.
func holdsData(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Size() > 0 }

// fingerprint changes when a file is written, replaced or moved, also by moving a
// folder above it. It includes the ctime, which no process can set back.
func fingerprint(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat) // A file that is gone gets a fingerprint that no existing file has.
	return hash(fmt.Sprint(path, "\x00", stat.Ino, stat.Ctim, stat.Size))
}

// walk visits each file that holds data below a folder, and each folder whose contents cannot be examined.
func walk(dir string, visit func(path string, info fs.FileInfo)) {
	entries, err := os.ReadDir(dir)
	examined := err == nil
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			examined = false
		case info.IsDir():
			walk(path, visit)
		case holdsData(info):
			visit(path, info)
		}
	}
	if info, err := os.Lstat(dir); !examined && err == nil {
		visit(dir, info)
	}
}
