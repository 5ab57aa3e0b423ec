// Package projects keeps the list of the account's touba projects, so that one
// project's sandbox can hide another's state and secrets without searching for them.
//
// The list is one JSON file. A writer holds a lock on its folder and replaces
// the file in one step, so a reader needs no lock.
package projects

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"

	"github.com/go-json-experiment/json"

	"touba/internal/files"
)

const (
	version      = "touba-projects-v1"
	maxListBytes = 64 << 20
)

// A Project is one entry of the list. Its paths are absolute, and its lists are sorted.
type Project struct {
	// SecretsFiles holds each secrets file that has been used with it.
	SecretsFiles []string `json:"secrets_files,omitempty"`
	// Private holds every file that those secrets files have ever named, the project's keys, and any state outside the
	// project's folder.
	Private []string `json:"private,omitempty"`
	// Modified is the time, in nanoseconds, of the newest secrets file when Private was last brought up to date.
	Modified int64 `json:"modified,omitzero"`
}

type list struct {
	Version  string             `json:"projects_version"`
	Projects map[string]Project `json:"projects"`
	// Repositories holds the git repositories that have been found below a write path, sorted.
	Repositories []string `json:"repositories,omitempty"`
}

// Dir returns the folder of the list, or "" if the account has no configuration folder.
func Dir() string {
	dir, err := os.UserConfigDir()
	if err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	return filepath.Join(dir, "touba", "projects")
}

// Path returns the file of the list.
func Path() string { return filepath.Join(Dir(), "list.json") }

// Known returns the projects by their folders. It returns none if the list is absent or the account may not read it.
func Known() (map[string]Project, error) {
	l, err := read()
	return l.Projects, err
}

func read() (list, error) {
	l := list{Projects: map[string]Project{}}
	if Dir() == "" {
		return l, nil
	}
	data, err := files.Read(Path(), maxListBytes)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return l, nil
	}
	if err == nil {
		data, err = files.Text(data)
	}
	if err == nil && json.Unmarshal(data, &l) != nil {
		err = errors.New("it is empty, cut off or otherwise damaged")
	}
	if err == nil && (l.Version != version || l.Projects == nil) {
		err = fmt.Errorf("it is not a list of the version %s", version)
	}
	return l, err
}

// Remember adds to what is known of a project. It writes only if there is something new.
func Remember(dir string, p Project) error {
	known, err := Known()
	if old, found := known[dir]; err != nil || found && reflect.DeepEqual(old.merge(p), old) {
		return err
	}
	return update(func(l *list) { l.Projects[dir] = l.Projects[dir].merge(p) })
}

// RememberRepositories adds repositories to the list, if it can be written, and returns all that it held before.
func RememberRepositories(dirs []string) []string {
	before, err := read()
	if err == nil && len(union(before.Repositories, dirs)) > len(before.Repositories) {
		_ = update(func(l *list) { l.Repositories = union(l.Repositories, dirs) })
	}
	return before.Repositories
}

// update changes the list, and drops the projects and files that are gone.
func update(change func(*list)) error {
	if Dir() == "" {
		return nil
	}
	if err := os.MkdirAll(Dir(), 0o700); err != nil {
		return err
	}
	lock, err := files.Lock(Dir(), os.O_RDONLY, files.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	l, err := read()
	if err != nil {
		return err
	}
	known := l.Projects
	for other, old := range known {
		old.SecretsFiles, old.Private = slices.DeleteFunc(old.SecretsFiles, gone), slices.DeleteFunc(old.Private, gone)
		known[other] = old
	}
	maps.DeleteFunc(known, func(other string, old Project) bool {
		return len(old.SecretsFiles)+len(old.Private) == 0 && gone(other)
	})
	l.Version, l.Repositories = version, slices.DeleteFunc(l.Repositories, gone)
	change(&l)
	data, err := json.Marshal(l, json.Deterministic(true))
	if err == nil {
		_, err = files.Replace(Path(), data)
	}
	return err
}

func (p Project) merge(more Project) Project {
	return Project{union(p.SecretsFiles, more.SecretsFiles), union(p.Private, more.Private), max(p.Modified, more.Modified)}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func gone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
