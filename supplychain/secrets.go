package supplychain

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/secrets"
)

// origins maps each handle of one secrets file to where its value comes from.
type origins = map[string]secrets.Origin

// readOrigins returns the origins in a secrets file, and whether the file exists.
func readOrigins(l *manifest.Layout, name string) (found origins, exists bool, err error) {
	path := inProject(l, name)
	if _, err := os.Stat(path); isAbsent(err) {
		return origins{}, false, nil
	}
	found, err = secrets.Origins(secrets.Paths{File: path, Name: name})
	return found, true, err
}

// secretsInProject returns the pinned secrets files that lie in the project. A file elsewhere is opened only when a flag
// names it, so that an edited lock cannot make the verifier read an arbitrary file.
func (c *content) secretsInProject() []string {
	return slices.DeleteFunc(sortedKeys(c.Secrets), func(name string) bool { return !fs.ValidPath(name) })
}

// pinSecrets pins the default secrets file, those that the caller names, and those that the old lock pins. A file that is
// absent keeps its old pins, because it may exist only where the project is deployed.
func (c *content) pinSecrets(p Project, old *content, o CreateOptions) error {
	l := p.Layout
	c.Secrets = map[string]origins{}
	maps.Copy(c.Secrets, old.Secrets)
	var named []string
	for _, path := range append([]string{l.Secrets}, o.MoreSecrets...) {
		named = append(named, l.Name(inProject(l, path)))
	}
	defaultFile := l.Name(l.DefaultSecrets())
	for _, name := range sortedSet(slices.Concat(named, old.secretsInProject(), []string{defaultFile})) {
		found, exists, err := readOrigins(l, name)
		switch {
		case err != nil:
			return err
		case exists:
			c.Secrets[name] = found
		case name != defaultFile && slices.Contains(named, name):
			return diag.Errorf(errcode.SecretsFileUnpinned, "there is no such file, so it cannot be pinned").In(name).Hintf("check its path, which starts at the project's folder")
		}
	}
	for _, path := range o.ForgetSecrets {
		name := l.Name(inProject(l, path))
		if _, pinned := c.Secrets[name]; !pinned {
			return diag.Errorf(errcode.SecretsFileUnpinned, "the lock does not pin it, so there is nothing to forget").In(name).Hintf("`touba lock inspect` lists the pinned files")
		}
		delete(c.Secrets, name)
	}
	if len(c.Secrets) == 0 {
		c.Secrets[defaultFile] = origins{}
	}
	c.pinMissingEntries(p, old)
	if len(c.Secrets[defaultFile]) == 0 {
		delete(c.Secrets, defaultFile)
	}
	return nil
}

// pinMissingEntries pins each handle that the project uses and a secrets file has no entry for. The pin is a name in
// the project's store, which `touba secret set` will then use, so setting the value needs no new lock. The handle keeps
// its name from the old lock if it can. It never gets a name that another entry uses, since the secrets
// files share the store, and one environment would then be allowed another's value.
func (c *content) pinMissingEntries(p Project, old *content) {
	var taken []secrets.Origin
	for name, found := range c.Secrets {
		c.Secrets[name] = maps.Clone(found) // The old lock may share the map.
		taken = slices.AppendSeq(taken, maps.Values(found))
	}
	// The default file goes first, so that it gets the plain names.
	names := sortedKeys(c.Secrets)
	if i := slices.Index(names, p.Layout.Name(p.Layout.DefaultSecrets())); i > 0 {
		names = slices.Concat(names[i:i+1], names[:i], names[i+1:])
	}
	pinEach := func(choose func(name, handle string) (secrets.Origin, bool)) {
		for _, name := range names {
			for _, handle := range p.Manifest.Handles() {
				if _, pinned := c.Secrets[name][handle]; pinned {
					continue
				}
				if origin, ok := choose(name, handle); ok {
					c.Secrets[name][handle], taken = origin, append(taken, origin)
				}
			}
		}
	}
	pinEach(func(name, handle string) (secrets.Origin, bool) {
		origin := old.Secrets[name][handle]
		return origin, origin.InDefaultStore() && !slices.Contains(taken, origin)
	})
	// A value that is already in the store belongs to a secrets file that this lock does not pin.
	taken = append(taken, secrets.Stored(p.Layout.SecretPaths())...)
	pinEach(func(_, handle string) (secrets.Origin, bool) { return secrets.FreeOrigin(handle, taken), true })
}

// compareSecrets compares the secrets file in use with its pins. If others is set, it also compares the other pinned files.
// A run does not set it, because it does not read those files.
func (c *comparison) compareSecrets(others bool) {
	l, content := c.layout, &c.lock.doc.Content
	names := []string{l.Name(l.Secrets)}
	if _, pinned := content.Secrets[names[0]]; l.HasCustomSecrets() && !pinned {
		c.report(errcode.SecretsFileUnpinned, names[0], "the lock does not pin this secrets file").
			Hintf("use one that `touba lock inspect` lists; or review this one and run `touba lock create --secrets %s`", names[0])
		return
	}
	if others {
		names = append(names, content.secretsInProject()...)
	}
	for _, name := range sortedSet(names) {
		found, exists, err := readOrigins(l, name)
		c.add(err)
		if !exists && len(content.Secrets[name]) > 0 {
			c.problems = append(c.problems, notef(errcode.SecretsFileAbsent, "it is not here, so it is checked only where it is used").In(name))
		}
		// A removed entry is not drift. Like a revocation, it only takes a value away, and must not have to wait for a
		// review.
		for _, handle := range sortedKeys(found) {
			switch want, pinned := content.Secrets[name][handle]; {
			case c.onlyServer != nil && !slices.Contains(c.onlyServer.Secrets, handle):
			case pinned && found[handle] != want:
				c.drift(errcode.SecretOriginChanged, name, "the secret %s was locked as coming from %s, and now comes from %s", handle, want, found[handle])
			case pinned:
			case slices.Contains(c.m.Handles(), handle):
				c.drift(errcode.SecretOriginAdded, name, "the lock does not pin where the secret %s comes from", handle)
			default:
				c.problems = append(c.problems, diag.Warningf(errcode.SecretOriginAdded, "the secret %s was added after the lock was made, and nothing uses it", handle).
					In(name).Hintf("run `touba lock create` to pin it"))
			}
		}
	}
}

// SecretOrigins returns what the lock pins of the layout's secrets file, and false for a lock that is too old to pin any.
func (k *Lock) SecretOrigins(l *manifest.Layout) (map[string]secrets.Origin, bool) {
	return k.doc.Content.Secrets[l.Name(l.Secrets)], !k.isVersion1()
}

// OtherSecretOrigins returns the origins that the lock pins for every secrets file but the layout's.
func (k *Lock) OtherSecretOrigins(l *manifest.Layout) (all []secrets.Origin) {
	for name, pinned := range k.doc.Content.Secrets {
		if name != l.Name(l.Secrets) {
			all = slices.AppendSeq(all, maps.Values(pinned))
		}
	}
	return all
}

// EnforceSecrets restricts a vault to the origins that the lock pins, for as long as the vault is used. It also hides every
// pinned secrets file and source from the handlers. Otherwise, removing an entry or choosing another secrets file would turn
// a file of values into readable data. A nil lock does nothing.
func (k *Lock) EnforceSecrets(l *manifest.Layout, vault *secrets.Vault, policies *manifest.Policies) {
	if k == nil || k.isVersion1() {
		return
	}
	pinned, _ := k.SecretOrigins(l)
	vault.Restrict(pinned)
	for name, origins := range k.doc.Content.Secrets {
		policies.Hide(inProject(l, name))
		for _, origin := range origins {
			if file := origin.File(inProject(l, name)); file != "" {
				policies.Hide(file)
			}
		}
	}
}

// diffSecrets counts every new or changed origin as a widening, since it hands a tool another value.
func diffSecrets(was, now map[string]origins) (changes []Change) {
	for _, name := range sortedKeys(was, now) {
		for _, handle := range sortedKeys(was[name], now[name]) {
			before, existed := was[name][handle]
			after, exists := now[name][handle]
			change := Change{Widens, "secrets:" + name, handle, fmt.Sprintf("With %s, the secret %s ", name, handle)}
			switch {
			case before == after:
				continue
			case !exists:
				change.Direction = Narrows
				change.Message += "can no longer be used"
			case !existed:
				change.Message += fmt.Sprintf("now comes from %s", after)
			default:
				change.Message += fmt.Sprintf("now comes from %s, not %s", after, before)
			}
			changes = append(changes, change)
		}
	}
	return changes
}
