package secrets

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// maxValueSize is well below what Linux allows one environment variable.
const maxValueSize = 64 << 10

// Set puts a value in the encrypted store, and makes its handle active until expiry. A zero expiry means no end. Set
// replaces whatever source the handle had.
func Set(p Paths, handle string, value Value, expiry time.Time) error {
	text := value.Reveal()
	switch {
	case !handlePattern().MatchString(handle):
		// The handle is not quoted, because the user may have typed the value in its place.
		return diag.Errorf(errcode.SecretsInvalid, "a handle has only capitals, digits and `_`, and starts with a capital").Hintf("write, for example, ORDERS_KEY")
	case strings.TrimSpace(text) == "":
		return diag.Errorf(errcode.SecretsInvalid, "the value for %s is empty", handle).Hintf("check the command that gives it")
	case len(text) > maxValueSize || !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return diag.Errorf(errcode.SecretsInvalid, "the value for %s is not UTF-8 text of at most %d KiB", handle, maxValueSize>>10).Hintf("encode a binary key in base64")
	}
	p.Required = false
	return edit(p, func(f *file) error {
		e := f.Secrets[handle]
		isNew := e == nil || e.Source != sourceStore
		if isNew {
			e = &entry{Source: sourceStore}
		}
		e.Status, e.ExpiresAt = "", ""
		if !expiry.IsZero() {
			e.ExpiresAt = expiry.UTC().Format(time.RFC3339)
		}
		return editStore(p, e, func(values map[string]string) {
			if isNew {
				e.Name = f.newName(p, handle, values)
			}
			f.Secrets[handle], values[e.Name] = e, text
		})
	})
}

// newName chooses where a new entry's value goes in the store: under the name that the lock pins if
// that is free, and otherwise under the first name that has no value and that no other entry uses.
func (f *file) newName(p Paths, handle string, values map[string]string) string {
	if pinned := p.Pinned[handle]; pinned.InDefaultStore() && values[pinned.Name] == "" {
		return pinned.Name
	}
	taken := slices.Clone(p.Reserved)
	for _, other := range f.Secrets {
		taken = append(taken, other.origin())
	}
	return FreeOrigin(handle, append(taken, originsOf(values)...)).Name
}

// Revoke refuses every later use of a handle. Its value stays where it is, so that [Vault.Find] still knows it.
func Revoke(p Paths, handle string) error {
	return edit(p, func(f *file) error {
		e, err := f.find(p, handle)
		if err == nil {
			e.Status = Revoked
		}
		return err
	})
}

// Remove deletes a handle, and its value too if that is in a store and no other handle has it.
func Remove(p Paths, handle string) error {
	return edit(p, func(f *file) error {
		e, err := f.find(p, handle)
		if err != nil {
			return err
		}
		delete(f.Secrets, handle)
		for _, other := range f.Secrets {
			if other.Source == e.Source && other.Name == e.Name && p.pathOf(other) == p.pathOf(e) {
				return nil
			}
		}
		if _, err := os.Stat(p.pathOf(e)); e.Source != sourceStore || os.IsNotExist(err) {
			return nil
		}
		return editStore(p, e, func(values map[string]string) { delete(values, e.Name) })
	})
}

func (f *file) find(p Paths, handle string) (*entry, error) {
	if e := f.Secrets[handle]; e != nil {
		return e, nil
	}
	return nil, diag.Errorf(errcode.SecretHandleUnknown, "%s has no such handle", p.Name).
		Hintf("%s shows them", p.command("list")).Suggest(handle, slices.Sorted(maps.Keys(f.Secrets)))
}

// edit changes the secrets file atomically. It locks the file's folder, so that two commands cannot lose each other's
// change.
func edit(p Paths, change func(*file) error) error {
	unwritable := func(err error) error {
		return diag.Errorf(errcode.SecretStoreUnwritable, "cannot write it: %v", files.Cause(err)).In(p.Name).Hintf("check the folder's permissions and free space")
	}
	target, err := files.Target(p.File)
	if err != nil {
		return unwritable(err)
	}
	folder, err := files.Lock(filepath.Dir(target), os.O_RDONLY, files.Exclusive)
	if err != nil {
		return unwritable(err)
	}
	defer folder.Close()
	f, err := readFile(p)
	if err == nil {
		err = change(f)
	}
	if err != nil {
		return err
	}
	data, err := json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "))
	if err == nil {
		_, err = files.Replace(p.File, append(data, '\n'))
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}

func editStore(p Paths, e *entry, change func(map[string]string)) error {
	if err := changeStore(p.pathOf(e), p.Key, change); err != nil {
		return diag.Errorf(errcode.SecretStoreUnwritable, "cannot change the store: %v", err).In(p.pathOf(e)).
			Hintf("the store is unchanged; correct the cause, or move the store aside and set each value again")
	}
	return nil
}
