package guard

import (
	"cmp"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/manifest"
	"touba/secrets"
)

// No known secret reaches the store in clear. Events and the journal are only
// read by people, so a secret is masked there. Later decisions need the state
// exactly as it was, so a state that holds a secret is encrypted.

func (r *rules) holdsSecret(data any) bool { return r.Vault != nil && r.Vault.Find(data) != "" }

func (r *rules) mask(text string) string {
	// The search also learns the secrets that were set since the last one, which masking does not.
	if text == "" || !r.holdsSecret(text) {
		return text
	}
	return r.Vault.Mask(text)
}

// keyFile names the key of the secret store, which lies outside the state folder.
func (r *rules) keyFile() string {
	var own string
	if r.Vault != nil {
		own = r.Vault.KeyFile()
	}
	return cmp.Or(own, new(manifest.Layout).SecretKey())
}

// sealSecrets returns a state as it may be stored.
func (r *rules) sealSecrets(state []byte) ([]byte, error) {
	if !r.holdsSecret(state) {
		return state, nil
	}
	sealed, err := secrets.Seal(r.keyFile(), state)
	if err != nil {
		return nil, diag.Errorf(errcode.GuardKeyUnavailable, "this step holds a known secret, and the guard's state cannot be encrypted: %v", err).
			Hintf("keep the secret from the agent, or set TOUBA_SECRET_KEY_FILE to a file that the guard may create")
	}
	return jsonenc.Must(storedState{Version: stateVersion, Sealed: sealed}), nil
}

func (r *rules) unseal(sealed []byte) ([]byte, error) {
	state, err := secrets.Unseal(r.keyFile(), sealed)
	if err != nil {
		return nil, diag.Errorf(errcode.GuardKeyUnavailable, "this session's state holds a secret, and cannot be decrypted: %v", err).
			Hintf("give the guard the key that it had before, or start a new session")
	}
	return state, nil
}
