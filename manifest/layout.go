package manifest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/projects"
	"touba/internal/strictjson"
)

const (
	airName      = "touba.air.json"
	manifestName = "touba.manifest.json"
	lockName     = "touba.lock.json"
	secretsName  = "touba.secrets.json"
	policyName   = "appa.toml"
	stateName    = ".touba"

	secretKeyVariable = "TOUBA_SECRET_KEY_FILE"
)

// A Layout says where a project's files are. None of them has to exist.
type Layout struct {
	// Dir is the project's folder. Empty means the current one.
	Dir string
	// Each of these is relative to Dir. Empty means its usual name.
	AIR, Manifest, Lock, Secrets, Policy string
}

// Resolve returns the layout with every path filled in and absolute. The other
// functions of this module take a resolved layout.
func (l Layout) Resolve() (*Layout, error) {
	given := cmp.Or(l.Dir, ".")
	dir, err := filepath.Abs(given)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir + "/.")
	}
	if err != nil {
		return nil, diag.Errorf(errcode.ProjectInvalid, "cannot open the project's folder: %v", files.Cause(err)).In(given).
			Hintf("name a folder that exists, or start a project with `touba init DIR`")
	}
	l.Dir = dir
	l.AIR = l.path(cmp.Or(l.AIR, airName))
	l.Manifest = l.path(cmp.Or(l.Manifest, manifestName))
	l.Lock = l.path(cmp.Or(l.Lock, lockName))
	l.Secrets = l.path(cmp.Or(l.Secrets, secretsName))
	l.Policy = l.path(cmp.Or(l.Policy, policyName))
	return &l, nil
}

func (l *Layout) path(name string) string { return join(l.Dir, name) }

func join(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Sources returns the folder of the program's sources.
func (l *Layout) Sources() string { return l.path("src") }

// State returns the folder that holds the store and all else that is private to the account.
func (l *Layout) State() string { return l.path(stateName) }

// Name spells a path for a message or a lock: relative to the project if it lies there.
func (l *Layout) Name(path string) string {
	if files.Within(path, l.Dir) {
		path, _ = filepath.Rel(l.Dir, path)
	}
	return filepath.ToSlash(path)
}

// lockFiles returns the lock and its signature.
func (l *Layout) lockFiles() []string {
	var paths []string
	for _, lock := range []string{l.Lock, l.path(lockName)} {
		paths = append(paths, lock, strings.TrimSuffix(lock, ".json")+".sigstore.json")
	}
	return paths
}

// protected returns the project's own files, which no handler may write. The
// usual names count even when flags name others, since the next run reads them.
func (l *Layout) protected() []string {
	_, linked, _ := files.Sources(l.Sources()) // A build refuses what cannot be read.
	return slices.Concat(l.lockFiles(), linked, []string{
		l.Sources(), l.Policy, l.path(policyName), l.AIR, l.path(airName), l.Manifest, l.path(manifestName),
	})
}

// NamesSecrets reports whether the secrets file was named, and so has to exist.
func (l *Layout) NamesSecrets() bool { return l.Secrets != l.path(secretsName) }

// SecretStore returns the encrypted file that holds a local secret whose entry names no other.
func (l *Layout) SecretStore() string { return filepath.Join(l.State(), "secrets.age") }

// SecretKey returns the file of the key to the account's secret stores, or "" if
// the account has no place for one. It lies outside the project, so that a copy
// of the project opens nothing.
func (l *Layout) SecretKey() string {
	if path := os.Getenv(secretKeyVariable); path != "" {
		path, _ = filepath.Abs(path)
		return path
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "touba", "secret-key.txt")
}

// Hidden returns what no handler may even read: the state, the secrets file, the files that it names, the key to them
// and the list of known projects.
func (l *Layout) Hidden() ([]string, error) {
	paths := []string{l.State()}
	if key := l.SecretKey(); key != "" {
		paths = append(paths, key)
	}
	if dir := projects.Dir(); dir != "" {
		paths = append(paths, dir)
	}
	for _, file := range slices.Compact([]string{l.Secrets, l.path(secretsName)}) {
		named, err := l.secretSources(file)
		if err != nil {
			return nil, err
		}
		paths = append(append(paths, file), named...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// secretSources returns the files that a secrets file names.
func (l *Layout) secretSources(path string) (paths []string, err error) {
	data, err := files.Read(path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	const hint = "mend or remove it: until then touba cannot know which files to keep from handlers"
	if err != nil {
		return nil, diag.Errorf(errcode.SecretsInvalid, "cannot read it: %v", files.Cause(err)).In(l.Name(path)).Hintf(hint)
	}
	var file struct {
		Secrets map[string]struct {
			Path string `json:"path"`
		} `json:"secrets"`
	}
	doc, err := strictjson.Parse(l.Name(path), data, errcode.SecretsInvalid)
	if err == nil {
		err = doc.Decode(&file)
	}
	if err != nil {
		problem := diag.From(err, errcode.SecretsInvalid)
		problem.Source = "" // Someone may have put a value there.
		problem.Hint = cmp.Or(problem.Hint, hint)
		return nil, problem
	}
	for _, secret := range file.Secrets {
		if secret.Path != "" {
			paths = append(paths, join(filepath.Dir(path), secret.Path))
		}
	}
	return paths, nil
}
