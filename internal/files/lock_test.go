package files

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestLockExcludes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for _, c := range []struct {
		first, second LockMode
		want          error
	}{{Shared, Shared, nil}, {Shared, Exclusive, ErrLocked}, {Exclusive, Shared, ErrLocked}, {Unlocked, Exclusive, nil}} {
		first, err := Lock(path, os.O_RDWR|os.O_CREATE, c.first)
		if err != nil {
			t.Fatal(err)
		}
		second, err := Lock(path, os.O_RDWR, c.second|NoWait)
		if !errors.Is(err, c.want) {
			t.Errorf("mode %d beside %d: got %v, want %v", c.second, c.first, err, c.want)
		}
		first.Close()
		second.Close()
	}
}

// Each holder removes the file, so a waiter that kept its lock on the old one would run beside the next holder.
func TestLockFollowsARemovedFile(t *testing.T) {
	dir := t.TempDir()
	path, inside := filepath.Join(dir, "lock"), filepath.Join(dir, "inside")
	hold := func() error {
		lock, err := Lock(path, os.O_RDWR|os.O_CREATE, Exclusive)
		if err != nil {
			return err
		}
		defer lock.Close()
		return errors.Join(os.Mkdir(inside, 0o700), os.Remove(inside), os.Remove(path))
	}
	results := make(chan error)
	for range 500 {
		go func() { results <- hold() }()
	}
	for range 500 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}

func TestText(t *testing.T) {
	for data, want := range map[string]error{"é": nil, "\ufeffé": nil, "caf\xe9": ErrNotText, "\xff\xfea\x00": ErrNotText, "a\x00": ErrNotText} {
		text, err := Text([]byte(data))
		if !errors.Is(err, want) || err == nil && string(text) != "é" {
			t.Errorf("%q gave %q, %v", data, text, err)
		}
	}
}
