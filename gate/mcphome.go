package gate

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
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/sandbox"
)

// eraseChunk is how much of a file is searched for a secret at once.
const eraseChunk = 1 << 20

// UseTemporaryHomes gives each MCP server an empty home that ends with it. It is
// for a survey, which must not depend on what a server has saved, or change it.
func (g *Gate) UseTemporaryHomes() { g.servers.temporaryHomes = true }

// A serverHome is the home of one running process. Several gateways may share
// its folder, as several copies of a server share the account's home.
type serverHome struct {
	sandbox.Home
	// lock is the open folder. Each process that uses the home holds a shared lock on it.
	lock *os.File
	// secrets holds the values that the process is given.
	secrets [][]byte
}

// openHome returns the home for the passage's server. Tools with fewer grants or secrets
// than their server have a home apart, for the reason that they have a process apart.
func (p *passage) openHome(env []string) (*serverHome, error) {
	if p.servers.temporaryHomes {
		return &serverHome{Home: sandbox.Home{Temporary: true}}, nil
	}
	name := p.binding.Handler.Server
	if key := p.slotKey(); key != p.serverPassage(name).slotKey() {
		name += fmt.Sprintf("@%.8x", sha256.Sum256([]byte(key)))
	}
	h := new(serverHome)
	h.Dir, _, _ = files.Resolve(filepath.Join(p.Manifest.Homes(), name))
	for _, variable := range env {
		if _, value, _ := strings.Cut(variable, "="); value != "" {
			h.secrets = append(h.secrets, []byte(value))
		}
	}
	err := os.MkdirAll(h.Dir, 0o700)
	if err == nil {
		h.lock, err = files.Lock(h.Dir, os.O_RDONLY, files.Shared)
	}
	if err != nil {
		return nil, diag.Errorf(errcode.McpServerUnavailable, "cannot open the home of the MCP server %s: %v", p.binding.Handler.Server, files.Cause(err)).In(h.Dir).
			Hintf("check the folder's permissions and the free space")
	}
	return h, nil
}

// close is called once the process has ended. The last user of a home overwrites each secret's
// value in it, which would otherwise lie on the disk in clear and outlast its revocation.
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
	// Chunks overlap by the longest value.
	buffer := make([]byte, min(info.Size(), int64(eraseChunk+len(slices.MaxFunc(values, func(a, b []byte) int { return len(a) - len(b) })))))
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
