package mcp

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"touba/gate/launch"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/sandbox"
)

// eraseChunk is how much of a file is searched for a secret at once.
const eraseChunk = 1 << 20

// A serverHome is the home of one running process. Several gateways may share
// its folder, as several copies of a server share the account's home.
type serverHome struct {
	sandbox.Home
	// lock is the open folder. Each process that uses the home holds a shared lock on it.
	lock *os.File
	// secrets holds the values that the process is given.
	secrets [][]byte
}

// openHome returns the home for a server's process. A tool with fewer grants or secrets than
// its server has a separate home, so that it cannot read what a process with more has saved.
func (p *Pool) openHome(spec *launch.Spec) (*serverHome, error) {
	if p.TemporaryHomes {
		return &serverHome{Home: sandbox.Home{Temporary: true}}, nil
	}
	l, server := spec.Launcher(), spec.Binding.Handler.Server
	name := server
	if key := slotKey(spec); key != slotKey(l.Server(server)) {
		name += fmt.Sprintf("@%.8x", sha256.Sum256([]byte(key)))
	}
	h := &serverHome{secrets: spec.SecretValues()}
	h.Dir, _, _ = files.Resolve(filepath.Join(l.Manifest.Homes(), name))
	err := os.MkdirAll(h.Dir, 0o700)
	if err == nil {
		h.lock, err = files.Lock(h.Dir, os.O_RDONLY, files.Shared)
	}
	if err != nil {
		return nil, diag.Errorf(errcode.McpServerUnavailable, "cannot open the home of the MCP server %s: %v", server, files.Cause(err)).In(h.Dir).
			Hintf("check the folder's permissions and the free space")
	}
	return h, nil
}

// close is called once the process has ended. The last user of a home overwrites each secret's
// value in it, which would otherwise stay on the disk unencrypted, even after its revocation.
func (h *serverHome) close() error {
	if h.lock == nil {
		return nil
	}
	defer h.lock.Close()
	if len(h.secrets) == 0 || files.Relock(h.lock, files.Exclusive|files.NoWait) != nil {
		return nil //nolint:nilerr // Another process still uses the home, and does this when it ends.
	}
	var failures []error
	err := filepath.WalkDir(h.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = erase(path, h.secrets)
		}
		failures = append(failures, err)
		return nil
	})
	return errors.Join(append(failures, err)...)
}

// erase replaces each of the values in a file with as many asterisks, so that the rest of the file keeps its place.
func erase(path string, values [][]byte) error {
	f, info, err := files.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// Chunks overlap by the length of the longest value, so that a value across a boundary is found.
	longest := slices.MaxFunc(values, func(a, b []byte) int { return len(a) - len(b) })
	buffer := make([]byte, min(info.Size(), int64(eraseChunk+len(longest))))
	for offset := int64(0); offset < info.Size(); offset += eraseChunk {
		n, err := f.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		erased := buffer[:n]
		for _, value := range values {
			erased = bytes.ReplaceAll(erased, value, bytes.Repeat([]byte("*"), len(value)))
		}
		if !bytes.Equal(erased, buffer[:n]) {
			if err := overwrite(path, erased, offset); err != nil {
				return err
			}
		}
	}
	return nil
}

func overwrite(path string, data []byte, offset int64) error {
	// A file of credentials is often read-only.
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, offset)
	return errors.Join(err, f.Close())
}
