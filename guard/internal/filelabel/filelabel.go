// Package filelabel remembers which files an agent changed while it held restricted
// data. A policy labels files by their paths, so without these records an agent
// could copy restricted data to a plain file for a later session to send away.
//
// The records lie in the guard's state folder. There is one for each working folder
// and audience. It is written before the file changes, so a crash loses nothing:
//
//   - If the file is known in advance, [Store.Add] records it.
//   - If it is not, as for a shell command, [Store.Watch] first stores a fingerprint of every
//     file in the folder. Until the watch is closed, each file that has no such fingerprint
//     counts as changed. Closing the watch adds those files to the folder's record.
//
// Only an operator removes a record, with [Store.Release]. Records hold hashes of
// paths, because a file's name can itself be a secret.
package filelabel

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/jsonenc"
)

const (
	formatVersion  = 1
	maxRecordBytes = 1 << 30
	// The name of a file in the store ends in one of these.
	recordSuffix = ".json"
	watchSuffix  = ".watch"
)

// A Store is the records of one state folder. Several processes may use it at once.
type Store struct{ dir string }

// In returns the store in a guard's state folder.
func In(state string) Store { return Store{filepath.Join(state, "changed-files")} }

// A record gives an audience to some files below a folder.
type record struct {
	Version int `json:"version"`
	// Folder is a real path. It is stored as bytes, since it need not be UTF-8.
	Folder   []byte        `json:"folder"`
	Audience flow.Audience `json:"audience"`
	// Files holds the sorted hashes of the changed files' paths.
	Files []uint64 `json:"files,omitempty"`
	// Trees does the same for changed folders that could not be listed. All that they hold counts as changed.
	Trees []uint64 `json:"trees,omitempty"`
	// Watching marks an open watch, and Before holds the sorted fingerprints from its start.
	Watching bool     `json:"watching,omitzero"`
	Before   []uint64 `json:"before,omitempty"`
}

func hash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

func contains(sorted []uint64, value uint64) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}

// covers reports whether the record gives its audience to the file at a real path.
func (r *record) covers(path string) bool {
	folder := string(r.Folder)
	if !files.Within(path, folder) {
		return false
	}
	if r.Watching {
		info, err := os.Lstat(path)
		return err == nil && holdsData(info) && !contains(r.Before, fingerprint(path))
	}
	for dir := path; len(r.Trees) > 0 && len(dir) >= len(folder) && dir != "/"; dir = filepath.Dir(dir) {
		if contains(r.Trees, hash(dir)) {
			return true
		}
	}
	return contains(r.Files, hash(path))
}

// Labels are the records at one moment. An open watch among them also covers later changes.
type Labels []*record

// Beyond returns the records whose audience would narrow a label.
func (l Labels) Beyond(held flow.Label) Labels {
	return slices.DeleteFunc(slices.Clone(l), func(r *record) bool {
		return held.Combine(flow.Label{Audience: r.Audience}).Equal(held)
	})
}

// Of returns the label of the file at a real path, and the folder that releases it. The folder is empty if the file has no label.
func (l Labels) Of(path string) (label flow.Label, folder string) {
	for _, r := range l {
		if r.covers(path) {
			label = label.Combine(flow.Label{Audience: r.Audience})
			// Releasing a folder releases those below it too, so the outermost one is enough.
			if folder == "" || len(r.Folder) < len(folder) {
				folder = string(r.Folder)
			}
		}
	}
	return label, folder
}

// Folders returns the recorded folders that overlap one of these.
func (l Labels) Folders(dirs []string) (folders []string) {
	for _, r := range l {
		folder := string(r.Folder)
		overlaps := func(dir string) bool { return files.Within(dir, folder) || files.Within(folder, dir) }
		if slices.ContainsFunc(dirs, overlaps) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// Load returns the present records.
func (s Store) Load() (labels Labels, err error) {
	err = s.locked(func() (err error) {
		if err := s.closeAbandonedWatches(); err != nil {
			return err
		}
		labels, err = s.readAll()
		return err
	})
	return labels, err
}

// Add gives an audience to a file below a folder. Both paths are real ones.
func (s Store) Add(folder, path string, audience flow.Audience) error {
	return s.locked(func() error {
		return s.merge(&record{Folder: []byte(folder), Audience: audience, Files: []uint64{hash(path)}})
	})
}

// Release removes the records of a folder and of those below it, and returns the files
// that they covered. It reports whether a running command still changes files there.
// It first calls log with the number of files, and releases nothing if that fails.
func (s Store) Release(folder string, log func(count int) error) (released []string, watching bool, err error) {
	var notLogged error
	err = s.locked(func() error {
		if err := s.closeAbandonedWatches(); err != nil {
			return err
		}
		records, err := s.readAll()
		if err != nil {
			return err
		}
		var closed Labels
		for _, r := range records {
			if !files.Within(string(r.Folder), folder) {
				continue
			}
			if r.Watching {
				watching = true
				continue
			}
			walk(string(r.Folder), func(path string, _ fs.FileInfo) {
				if r.covers(path) {
					released = append(released, path)
				}
			})
			closed = append(closed, r)
		}
		released = slices.Compact(slices.Sorted(slices.Values(released)))
		notLogged = log(len(released))
		if notLogged != nil {
			return nil //nolint:nilerr // It is returned below, as the trace's failure and not as this store's.
		}
		for _, r := range closed {
			if err := os.Remove(s.pathOf(r)); err != nil {
				return err
			}
		}
		return nil
	})
	if err := cmp.Or(err, notLogged); err != nil {
		return nil, false, err
	}
	return released, watching, nil
}

// locked runs f while no other process uses the store.
func (s Store) locked(f func() error) error {
	err := os.MkdirAll(s.dir, 0o700)
	if err == nil {
		var lock *os.File
		lock, err = files.Lock(s.dir, os.O_RDONLY, files.Exclusive)
		if err == nil {
			defer lock.Close()
			err = f()
		}
	}
	if err != nil {
		return diag.Errorf(errcode.GuardStateDamaged, "cannot use the record of files that restricted sessions changed: %v", err).
			Hintf("check the disk and %s; removing a record there releases its files", s.dir)
	}
	return nil
}

func (s Store) pathOf(r *record) string {
	return filepath.Join(s.dir, fmt.Sprintf("%x%s", sha256.Sum256(jsonenc.Must([]any{r.Folder, r.Audience})), recordSuffix))
}

// merge adds a record's files to the stored record of the same folder and audience.
func (s Store) merge(added *record) error {
	if len(added.Files) == 0 && len(added.Trees) == 0 {
		return nil
	}
	path := s.pathOf(added)
	r, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		r = &record{Version: formatVersion, Folder: added.Folder, Audience: added.Audience}
	} else if err != nil {
		return err
	}
	union := func(a, b []uint64) []uint64 { return slices.Compact(slices.Sorted(slices.Values(append(a, b...)))) }
	r.Files = union(r.Files, added.Files)
	r.Trees = union(r.Trees, added.Trees)
	_, err = files.Replace(path, jsonenc.Must(r))
	return err
}

// list returns the paths of the store's files with a suffix.
func (s Store) list(suffixes ...string) (paths []string, err error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		// A name with a leading dot is a temporary file of an interrupted write.
		if !strings.HasPrefix(entry.Name(), ".") && slices.Contains(suffixes, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(s.dir, entry.Name()))
		}
	}
	return paths, err
}

func (s Store) readAll() (records Labels, err error) {
	paths, err := s.list(recordSuffix, watchSuffix)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		r, err := read(path)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

// read returns an error for a damaged record, because skipping it would release its files.
func read(path string) (*record, error) {
	data, err := files.Read(path, maxRecordBytes)
	if err != nil {
		return nil, err
	}
	r := new(record)
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", filepath.Base(path), err)
	}
	if r.Version != formatVersion {
		return nil, fmt.Errorf("%s has version %d, and this build reads %d", filepath.Base(path), r.Version, formatVersion)
	}
	return r, nil
}
