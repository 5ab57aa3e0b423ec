package files

import (
	"touba/internal/diag"
	"touba/internal/errcode"
)

// CannotWrite explains a failure to write the file that a message calls name.
func CannotWrite(name string, err error) *diag.Diagnostic {
	return diag.Errorf(errcode.FileUnwritable, "cannot write it: %v", Cause(err)).
		In(name).Hintf("check that its folder exists, and the folder's permissions and free space")
}
