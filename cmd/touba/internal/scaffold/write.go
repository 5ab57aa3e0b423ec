package scaffold

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// WriteNew writes files that do not exist yet: all of them, or none after a failure. undo removes them again.
func WriteNew(dir string, contents map[string][]byte) (undo func(), err error) {
	var made []string
	undo = func() {
		for _, path := range slices.Backward(made) {
			os.Remove(path)
		}
	}
	var makeFolder func(string) error
	makeFolder = func(path string) error {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return err
		}
		err := makeFolder(filepath.Dir(path))
		if err == nil {
			err = os.Mkdir(path, 0o777)
		}
		if err == nil {
			made = append(made, path)
		}
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		path := filepath.Join(dir, name)
		err := makeFolder(filepath.Dir(path))
		if err == nil {
			_, err = files.Replace(path, contents[name])
		}
		if err != nil {
			undo()
			return nil, diag.Errorf(errcode.FileUnwritable, "cannot write it, so nothing was written: %v", files.Cause(err)).In(path).
				Hintf("check that its folder can be made and written")
		}
		made = append(made, path)
	}
	return undo, nil
}
