package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"filippo.io/age"
	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"touba/internal/files"
)

const storeVersion = "touba-secret-store-local-v1"

// A store is the decrypted contents of a store file.
type store struct {
	Version string            `json:"store_version"`
	Secrets map[string]string `json:"secrets"`
}

var errNotEncrypted = errors.New("it is not encrypted; `touba secret set` encrypts it, with all that it holds")

func parseStore(data []byte) (map[string]string, error) {
	var head struct {
		Version string `json:"store_version"`
	}
	if json.Unmarshal(data, &head) == nil && head.Version != storeVersion && head.Version != "" {
		return nil, fmt.Errorf("it has the version %.64q, and this touba reads %q; upgrade", head.Version, storeVersion)
	}
	s := store{Secrets: map[string]string{}}
	// The decoder's own error could quote a value.
	if json.Unmarshal(data, &s, json.RejectUnknownMembers(true)) != nil || s.Version == "" || s.Secrets == nil {
		return nil, errors.New("it is not a store of secrets")
	}
	return s.Secrets, nil
}

func decryptStore(data []byte, keyFile string) (map[string]string, error) {
	if _, err := parseStore(data); err == nil {
		return nil, errNotEncrypted
	}
	data, err := Unseal(keyFile, data)
	if err != nil {
		return nil, err
	}
	return parseStore(data)
}

var errNoKey = errors.New("this account has no key to it; TOUBA_SECRET_KEY_FILE names the key's file")

func readKey(path string) (*age.X25519Identity, error) {
	data, err := files.Read(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoKey
	}
	if err != nil {
		return nil, fmt.Errorf("its key cannot be read (%s)", files.Cause(err).Error())
	}
	if keys, err := age.ParseIdentities(bytes.NewReader(data)); err == nil {
		if key, ok := keys[0].(*age.X25519Identity); ok {
			return key, nil
		}
	}
	return nil, errors.New("its key's file holds no X25519 identity, as `age-keygen` writes")
}

// makeKey returns the account's key, and creates one if there is none. It never replaces a key, since every store that uses
// it would be lost.
func makeKey(path string) (*age.X25519Identity, error) {
	key, err := readKey(path)
	if !errors.Is(err, errNoKey) || path == "" {
		return key, err
	}
	if key, err = age.GenerateX25519Identity(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".key")
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintf(draft, "# public key: %s\n%s\n", key.Recipient(), key)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return nil, err
	}
	// A link fails where a rename would replace the key that another process has just made.
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return readKey(path)
}

// changeStore rewrites a store atomically. It never replaces a store that it cannot open, whose values would be lost.
func changeStore(path, keyFile string, change func(values map[string]string)) error {
	path, err := files.Target(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	unlock, err := lockStore(path)
	if err != nil {
		return err
	}
	defer unlock()
	values := map[string]string{}
	data, err := files.Read(path, maxFileSize)
	if err == nil {
		if values, err = decryptStore(data, keyFile); errors.Is(err, errNotEncrypted) {
			values, err = parseStore(data)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	change(values)

	if data, err = json.Marshal(store{storeVersion, values}); err != nil {
		return err
	}
	sealed, err := Seal(keyFile, data)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, sealed, 0o600, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask())
}

// lockStore serialises the changes to a store, which secrets files in several folders may share. It locks a separate file,
// because the store may not exist yet, and [edit] may already have locked the folder.
func lockStore(path string) (unlock func(), err error) {
	lock, err := files.Lock(path+".touba-lock", os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, files.Exclusive)
	if err != nil {
		return nil, err
	}
	return func() {
		os.Remove(lock.Name())
		lock.Close()
	}, nil
}
