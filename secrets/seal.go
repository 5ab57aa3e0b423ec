package secrets

import (
	"bytes"
	"errors"
	"io"

	"filippo.io/age"
)

// KeyFile returns [Paths.Key].
func (v *Vault) KeyFile() string { return v.paths.Key }

// Seal encrypts data with the key in a file. It creates the key if there is none.
func Seal(keyFile string, data []byte) ([]byte, error) {
	key, err := makeKey(keyFile)
	if err != nil {
		return nil, err
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, key.Recipient())
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return sealed.Bytes(), nil
}

// Unseal decrypts what [Seal] returned.
func Unseal(keyFile string, data []byte) ([]byte, error) {
	key, err := readKey(keyFile)
	if err != nil {
		return nil, err
	}
	r, err := age.Decrypt(bytes.NewReader(data), key)
	if err == nil {
		data, err = io.ReadAll(r)
	}
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, errors.New("it was encrypted for another key; TOUBA_SECRET_KEY_FILE names the key's file")
	}
	if err != nil {
		return nil, errors.New("it is damaged, or is not an age file")
	}
	return data, nil
}
