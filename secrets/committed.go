package secrets

import (
	"touba/internal/diag"
	"touba/internal/errcode"
)

// CheckCommitted refuses the contents of a file that hold the value of a secret. It is for files
// that are usually committed, such as the AIR and the lock, from which a value could never be recalled.
func (v *Vault) CheckCommitted(name string, data []byte) error {
	handle := v.FindInFile(data)
	if handle == "" {
		return nil
	}
	return diag.Errorf(errcode.SecretValueInProgram, "it would hold the value of the secret %s", handle).In(name).
		Hintf("a tool gets a secret by its handle: take the value out of the source and the manifest, and replace the secret")
}
