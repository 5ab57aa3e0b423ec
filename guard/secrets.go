package guard

import (
	"cmp"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/manifest"
	"touba/secrets"
)

// No known secret reaches the store in clear text. Events and journal entries are only read by people, so
// secrets are masked there. Later decisions need the exact state, so a state that contains a secret is encrypted
// instead.

func (r *rules) holdsSecret(data any) bool { return r.Vault != nil && r.Vault.Find(data) != "" }

func (r *rules) mask(text string) string {
	// holdsSecret also loads secrets that were set since the last search, which Mask does not.
	if text == "" || !r.holdsSecret(text) {
		return text
	}
	return r.Vault.Mask(text)
}

// keyFile returns the path of the secret store's key. It lies outside the state folder, so a copy of that folder reveals nothing.
func (r *rules) keyFile() string {
	var own string
	if r.Vault != nil {
		own = r.Vault.KeyFile()
	}
	return cmp.Or(own, new(manifest.Layout).SecretKey())
}

// sealSecrets encrypts a state if it contains a secret.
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
