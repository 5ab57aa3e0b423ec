package manifest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"touba/air"
	"touba/flow/appa"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/strictjson"
)

// ServiceRef returns the key in [Manifest.Processes] of a flow policy's external service that runs as a command.
func ServiceRef(service appa.Service) air.Ref { return air.NewRef("external", "appa", service.Key()) }

// loadPolicy reads the project's flow policy, if it has one, and adds its
// commands to Processes. Each has the grants that "externals" lists for it, or none.
func (m *Manifest) loadPolicy(path string) (*appa.Config, diag.List) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && path == m.layout.path(policyName) {
		return nil, nil
	}
	config, err := appa.Load(path, m.layout.Name)
	if err != nil {
		return nil, diag.All(err, errcode.ManifestInvalid)
	}
	var file struct {
		Externals map[string]processKeys `json:"externals"`
	}
	if m.doc != nil {
		if err := m.doc.Decode(&file); err != nil {
			return nil, diag.All(err, errcode.ManifestInvalid)
		}
	}
	var commands []string
	for _, external := range config.Externals.Sorted() {
		if external.Command == nil {
			continue
		}
		key := external.Service.Key()
		commands = append(commands, key)
		granted := file.Externals[key]
		if !granted.Sandbox.Confined() {
			warning := m.errorAt(errcode.HandlerUnconfined, strictjson.Path{"externals", key, "sandbox"}, "the %s runs with all the rights of this account", external.Service)
			warning.Severity = diag.Warning
			config.Warnings = append(config.Warnings, warning.Hintf(`remove "required": false, and grant what it needs`))
		}
		// The lock holds this path, so it must be the same on every machine.
		cwd, _ := filepath.Rel(filepath.Dir(m.layout.Manifest), external.Dir)
		m.addProcess(ServiceRef(external.Service), &Binding{
			Handler: Handler{Kind: "process", Command: external.Command[0], Args: external.Command[1:], Cwd: cwd, Venv: granted.Venv},
			Grants:  granted.Grants, Sandbox: granted.Sandbox,
			TimeoutMS: config.Externals.Timeout.Milliseconds(), MaxPayloadBytes: config.Externals.MaxBodyBytes,
			at: strictjson.Path{"externals", key},
		})
	}
	// A project may have several policies, for example for tests, so an entry that this policy does not use is only a
	// warning.
	for _, key := range slices.Sorted(maps.Keys(file.Externals)) {
		if !slices.Contains(commands, key) {
			warning := m.errorAt(errcode.BindingWithoutTool, strictjson.Path{"externals", key}, "the flow policy has no command for %q", key)
			warning.Severity = diag.Warning
			config.Warnings = append(config.Warnings, warning.Hintf("name it as its heading does, without `externals.`").Suggest(key, commands))
		}
	}
	return config, nil
}
