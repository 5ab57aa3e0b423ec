package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"touba/air"
	"touba/flow/appa"
	"touba/gate/consult"
	"touba/gate/external"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
	"touba/runner"
	"touba/secrets"
	"touba/supplychain"
)

// A policyProject is a flow policy, with the project that grants and pins its commands.
type policyProject struct {
	config *appa.Config
	layout *manifest.Layout
	// manifest is nil until a command, a server or the lock needs it.
	manifest     *manifest.Manifest
	manifestData []byte
	// policies remember each interpreter, so the one that is checked is the one that is launched.
	policies *manifest.Policies
	// lock is nil unless one is in force.
	lock *supplychain.Lock
}

// loadPolicy loads the policy that --config names. One that lies outside the
// project is a project of its own, in the folder that holds all its files.
func (a *app) loadPolicy(name string) (*policyProject, error) {
	layout, err := a.layout()
	if err != nil {
		return nil, err
	}
	path := cmp.Or(name, "appa.toml")
	if !filepath.IsAbs(path) {
		path = layout.Dir + "/" + path
	}
	folder, _, _ := files.Resolve(filepath.Dir(path))
	path = filepath.Join(folder, filepath.Base(path))
	config, err := appa.Load(path, layout.Name)
	if err != nil {
		return nil, err
	}
	paths := a.paths
	paths.Dir, paths.Policy = layout.Dir, path
	if !files.Within(path, paths.Dir) {
		paths.Dir = folder
	}
	for slices.ContainsFunc(config.Files, func(f appa.File) bool { return !files.Within(f.Path, paths.Dir) }) && !hasProjectFiles(paths.Dir) {
		paths.Dir = filepath.Dir(paths.Dir)
	}
	p := &policyProject{config: config}
	if p.layout, err = paths.Resolve(); err != nil {
		return nil, err
	}
	if p.hasCommand() {
		if err := p.loadManifest(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *policyProject) hasCommand() bool {
	return slices.ContainsFunc(p.config.Externals.Sorted(), func(b *appa.Binding) bool { return b.Command != nil })
}

// loadManifest reads the manifest, once.
func (p *policyProject) loadManifest() (err error) {
	if p.manifest != nil {
		return nil
	}
	if p.manifestData, err = manifest.ReadFile(p.layout); err != nil {
		return err
	}
	if p.manifest, err = manifest.Load(p.layout, p.manifestData); err != nil {
		return err
	}
	// The lock is checked against the bytes that the manifest read, so those are the ones to use.
	p.config = cmp.Or(p.manifest.Policy, p.config)
	return nil
}

// loadPolicies works out the sandbox of each command and server, once.
func (p *policyProject) loadPolicies() (err error) {
	if err = p.loadManifest(); err == nil && p.policies == nil {
		p.policies, err = p.manifest.Policies(new(air.Program))
	}
	return err
}

// hasProjectFiles reports whether a folder has a manifest or a lock, which an include above it must not displace.
func hasProjectFiles(dir string) bool {
	layout, err := manifest.Layout{Dir: dir}.Resolve()
	if err != nil || dir == "/" {
		return true
	}
	_, err = os.Lstat(layout.Manifest)
	return err == nil || layout.Locked()
}

// openParts prepares what the policy's outside parts need: the secrets, and a copy
// of the commands' code, as the lock pins it if checkLock has put one in force.
func (p *policyProject) openParts() (options consult.Options, done func(), err error) {
	options.Vault, err = secrets.Open(runner.SecretPaths(p.layout))
	p.lock.GuardSecrets(p.layout, options.Vault, p.policies)
	if err != nil || !p.hasCommand() {
		return options, func() {}, err
	}
	if err := p.loadPolicies(); err != nil {
		return options, nil, err
	}
	// The copies go outside the project, which may be a read-only checkout.
	store, err := os.MkdirTemp("", "touba-replay-")
	if err != nil {
		return options, nil, diag.Errorf(errcode.FileUnwritable, "cannot make a temporary folder: %v", files.Cause(err)).Hintf("set TMPDIR to a folder that you can write")
	}
	snapshots, err := supplychain.TakeSnapshotsIn(store, p.layout, p.manifest, p.lock)
	if err != nil {
		os.RemoveAll(store)
		return options, nil, err
	}
	options.Run = external.Runner(p.manifest, p.policies, snapshots)
	return options, func() {
		snapshots.Close()
		os.RemoveAll(store)
	}, nil
}

// checkLock holds the project to its lock, if it has one, as `run` does.
func (p *policyProject) checkLock(ctx context.Context, t runner.Trust) error {
	switch {
	case t.Unlocked:
		return t.Demands.LockRequired("--unlocked passes over the lock")
	case !p.layout.Locked():
		return t.Demands.LockRequired("the policy's project has no lock")
	}
	if err := p.loadPolicies(); err != nil {
		return err
	}
	lock, err := supplychain.Load(p.layout)
	if err != nil {
		return err
	}
	// An AIR that cannot be read or loaded counts as missing.
	project := supplychain.Project{Layout: p.layout, ManifestData: p.manifestData, Manifest: p.manifest}
	if project.AIRData, _ = air.ReadFile(p.layout.AIR, p.layout.Name(p.layout.AIR)); project.AIRData != nil {
		project.Program, _ = air.Load(project.AIRData)
	}
	report := lock.Check(project, t.Demands, supplychain.Host{Interpreter: func(_ *manifest.Manifest, ref air.Ref) ([]string, error) {
		return p.policies.Interpreter(ctx, ref)
	}})
	drift := slices.DeleteFunc(diag.List(slices.Clone(report.Diagnostics)), func(d *diag.Diagnostic) bool { return d.Severity != diag.Error })
	if len(drift) == 0 {
		p.lock = lock
		return nil
	}
	if t.Demands == (supplychain.Demands{}) {
		drift[len(drift)-1].Notef(diag.Place{}, "--unlocked tests the policy as it is now")
	}
	return drift
}
