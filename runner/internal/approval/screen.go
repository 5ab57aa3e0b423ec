package approval

import (
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/runner/internal/journal"
)

// screened holds, for each text that was checked, the handle of the secret that it contained, or "".
const screened journal.Table[string] = "screened:"

// Screen refuses to show a person anything that contains a secret. The name is
// the call path of a message, or the ID of a request.
//
// The verdict is journalled. A program can catch the refusal, and the secrets can
// change during a pause, so checking again could send a replay down another path.
func (l *Ledger) Screen(name string, shown any) error {
	handle, err := screened.Get(l.Journal.Earlier, name)
	if err != nil {
		return err
	}
	if handle == nil {
		handle = new(l.Secrets.Find(shown))
		screened.Put(l.Journal, name, *handle)
	}
	if *handle != "" {
		return secretInText(*handle)
	}
	return nil
}

func secretInText(handle string) error {
	return diag.Errorf(errcode.SecretValueInUserInteraction, "a text to or from a person holds the value of the secret %s", handle).
		Hintf("a tool gets a secret by its handle: keep the value out of the program, its inputs and its answers")
}
