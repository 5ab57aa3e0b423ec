package supplychain

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/manifest"
)

// Provenance says who made a lock, and from what. It is a claim, which only a signature backs.
type Provenance struct {
	// GeneratedBy names the build of touba.
	GeneratedBy string    `json:"generated_by,omitempty"`
	PreparedBy  Actor     `json:"prepared_by"`
	PreparedAt  time.Time `json:"prepared_at"`
	Source      Source    `json:"source"`
}

// An Actor is a maker or a reviewer. Kind is "human", "ci" or "tool".
type Actor struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	Role string `json:"role,omitempty"`
}

// A Source is where a project came from. Kind is "git", "archive" or "workspace", and the rest belongs to git.
type Source struct {
	Kind   string `json:"kind"`
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Dirty says whether the project differed from the commit.
	Dirty *bool `json:"dirty,omitzero"`
}

// Pinning says what [Create] does about this platform's interpreters. Installed dependencies are always pinned.
type Pinning int

// Keeping is the default, so that a lock made on one machine does not lose, or replace, the pins of another.
// A project with MCP servers is pinned unless it is told otherwise.
const (
	KeepRuntime Pinning = iota
	PinRuntime
	UnpinRuntime
)

// CreateOptions adjusts [Create].
type CreateOptions struct {
	Runtime Pinning
	// MoreSecrets names secrets files to pin beside the layout's, and ForgetSecrets those to pin no longer.
	MoreSecrets, ForgetSecrets []string
	// Provenance, unless nil, is recorded if the lock changes.
	Provenance *Provenance
	Host       Host
}

// A Summary says what [Create] did.
type Summary struct {
	// Changed is false if the lock was already up to date, and so was left alone.
	Changed bool
	// Handlers and Files count what the lock pins for this platform.
	Handlers, Files int
	// Warnings say what the manifest lacks or grants beyond need, and what the new lock made void.
	Warnings []*diag.Diagnostic
}

// Create pins the project as it is now. It replaces the lock in one step, or not at all.
// It refuses bindings that [manifest.Manifest.CheckFlow] does, since no run would be admitted.
func Create(l *manifest.Layout, o CreateOptions) (*Summary, error) {
	p, errs := readProject(l)
	if len(errs) > 0 {
		return nil, errs[0]
	}
	if err := p.Manifest.CheckFlow(p.program(), p.program().Callables...); err != nil {
		return nil, err
	}
	s := newInventory(l, p.Manifest, o.Host.Progress)
	file := &lockFile{Version: lockVersion, Review: &review{Status: pending}, Provenance: o.Provenance}
	// A server's definitions depend on its interpreter too, so they are pinned together.
	if o.Runtime == KeepRuntime && len(p.Manifest.Servers) > 0 {
		o.Runtime = PinRuntime
	}
	here, err := file.Content.pin(p, s)
	if err == nil {
		err = file.Content.pinServers(p.Manifest, o.Host)
	}
	if err == nil && o.Runtime == PinRuntime {
		here.Runtime, err = s.pinRuntime(o.Host)
	}
	if err != nil {
		return nil, err
	}

	installed, problems := s.pinInstalled(nil)
	if len(problems) > 0 {
		return nil, problems
	}

	name := l.Name(l.Lock)
	warnings := slices.Concat(p.Manifest.MissingGrants(p.program()), p.Manifest.Warnings(p.program()),
		slices.DeleteFunc(s.handlerRemarks(file.Content.Handlers, name), func(d *diag.Diagnostic) bool { return d.Severity == note }))
	old, lost, err := loadPrevious(l)
	if err == nil {
		err = file.Content.pinSecrets(p, &old.doc.Content, o)
	}
	if err != nil {
		return nil, err
	}
	covered, _ := old.doc.reviewDigest()
	kept := &Lock{doc: lockFile{Platforms: old.currentPlatforms()}}
	warnings = slices.Concat(warnings, lost, s.keepMissingVenvs(installed, kept.installed()))
	if !maps.Equal(installed, kept.doc.installedElsewhere()) {
		here.Installed = installed
	}
	if o.Runtime == KeepRuntime {
		here.Runtime = kept.runtime()
	}
	// The lock is written all the same: without one, the project would run with nothing pinned.
	for _, e := range s.findUnpinnedCode(file.Content.Handlers, installed) {
		warning := s.unpinnedCodeError(e)
		warning.Severity = diag.Warning
		warning.Message += ", so every locked run is refused"
		// It says all that this one of the manifest's does.
		warnings = append(slices.DeleteFunc(warnings, func(d *diag.Diagnostic) bool { return d.Code == errcode.HandlerCodeBesideData }), warning)
	}
	file.keepPlatforms(kept.doc.Platforms, here)
	summary := &Summary{Handlers: len(file.Content.Handlers), Files: file.count(installed), Warnings: warnings}

	if now, err := file.reviewDigest(); err == nil && now == covered && old.reviewIsValid(l) {
		return summary, MarkLocked(l)
	}
	if r := old.doc.Review; r != nil && r.Status != pending {
		summary.Warnings = append(summary.Warnings, diag.Warningf(errcode.SupplyChainReviewNotApproved, "the review that %s the old lock is void", r.Status).
			In(name).Hintf("see what changed with `touba lock diff`, then run `touba lock review`"))
	}
	summary.Changed, summary.Warnings = true, append(summary.Warnings, staleSignatureWarning(l)...)
	if err := file.write(l); err != nil {
		return summary, err
	}
	return summary, MarkLocked(l)
}

// loadPrevious returns the lock that a new one replaces, which is empty if there is none or it is damaged.
func loadPrevious(l *manifest.Layout) (old *Lock, warnings diag.List, err error) {
	if old, err = Load(l); err == nil {
		return old, nil, nil
	}
	problem := diag.From(err, errcode.SupplyChainLockInvalid)
	switch {
	case problem.Code == errcode.SupplyChainLockMissing:
		return new(Lock), nil, nil
	case isNewerLock(l.Lock):
		return nil, nil, problem
	case files.Foreign(l.Lock, ".lock.json", `"lock_version"`):
		return nil, nil, diag.Errorf(errcode.SupplyChainLockUnwritable, "it exists and is no lock, so it is not overwritten").In(problem.File).Hintf("remove it, or give --lock a file of its own")
	}
	return new(Lock), diag.List{diag.Warningf(problem.Code, "the old lock does not load (%s), so its review, its runtime pins and its other secrets files are not kept", problem.Message).
		In(problem.File).Hintf("if it had any, restore it from version control and run this again")}, nil
}

// isNewerLock reports whether a newer touba wrote a lock. Replacing it would drop pins that this touba does not know.
func isNewerLock(path string) bool {
	var head struct {
		Version int `json:"lock_version"`
	}
	data, _ := files.Read(path, maxLockSize)
	text, _ := files.Text(data)
	return json.Unmarshal(text, &head) == nil && head.Version > lockVersion
}

func (c *content) pin(p Project, s *inventory) (here platformPins, err error) {
	l := p.Layout
	c.Policy = p.policy()
	for _, path := range append(c.Policy.paths(), l.AIR, l.Manifest) {
		if !files.Within(inProject(l, path), l.Dir) {
			return here, diag.Errorf(errcode.SupplyChainArtifactPathMismatch, "it lies outside the project, where no lock can pin it").In(path).
				Hintf("move it into the project, or name the project's folder with -C")
		}
	}
	c.Compiler = compiler{"touba", p.program().Version}
	c.Authority = p.authority(lockVersion)
	if p.AIRData != nil {
		c.AIR = &artifact{l.Name(l.AIR), Digest(p.AIRData)}
	}
	if p.ManifestData != nil {
		c.Manifest = &artifact{l.Name(l.Manifest), Digest(p.ManifestData)}
	}
	sources, err := s.sources()
	if err != nil {
		return here, err
	}
	for _, path := range sources.paths() {
		c.Sources = append(c.Sources, artifact{path, string(sources[path])})
	}

	var problems diag.List
	c.Files, c.DependencyArtifacts, here.Executables = pins{}, pins{}, pins{}
	for _, tool := range p.Manifest.ProcessRefs() {
		code, err := p.Manifest.Code(tool)
		if err == nil {
			err = s.pinCode(c.Files, code, true, false)
		}
		if err != nil {
			problems = append(problems, diag.All(err, errcode.HandlerPackageFileInvalid)...)
		}
		spec := p.Manifest.Processes[tool].Handler
		h := handler{Tool: tool, Command: spec.Command, Args: spec.Args, Cwd: spec.Cwd, Entrypoint: code.Entrypoint, Native: code.Native, Code: code.Roots}
		h.SDK, h.Package = s.findSDK(h), s.findPackage(h)
		c.Handlers = append(c.Handlers, h)
	}
	if len(problems) > 0 {
		// Handlers that share a folder or a server share its problems.
		return here, slices.CompactFunc(problems, func(a, b *diag.Diagnostic) bool { return a.Error() == b.Error() })
	}
	for _, h := range c.Handlers {
		if executable := c.Files[h.Entrypoint]; h.Native && executable != "" {
			here.Executables[h.Entrypoint] = executable
			delete(c.Files, h.Entrypoint)
		}
	}
	return here, s.pin(c.DependencyArtifacts, s.findArtifacts(c.Handlers))
}

// keepPlatforms keeps what is still in use of other platforms' pins, which can be made only there.
func (f *lockFile) keepPlatforms(old map[string]platformPins, here platformPins) {
	f.Platforms = map[string]platformPins{}
	maps.Copy(f.Platforms, old)
	f.Platforms[platform] = here
	for name, p := range f.Platforms {
		maps.DeleteFunc(p.Executables, func(path string, _ pin) bool {
			return !slices.ContainsFunc(f.Content.Handlers, func(h handler) bool { return h.Native && h.Entrypoint == path })
		})
		if p.Runtime != nil {
			maps.DeleteFunc(p.Runtime.Interpreters, func(tool air.Ref, _ pins) bool { return f.Content.handler(tool) == nil })
		} else if len(p.Executables) == 0 && p.Installed == nil {
			delete(f.Platforms, name)
		}
	}
}

func (c *content) handler(tool air.Ref) *handler {
	if i := slices.IndexFunc(c.Handlers, func(h handler) bool { return h.Tool == tool }); i >= 0 {
		return &c.Handlers[i]
	}
	return nil
}

// count returns the number of files that the lock pins for this platform.
func (f *lockFile) count(installed pins) int {
	all := f.Content.all()
	maps.Copy(all, installed)
	return len(all) + len(f.Platforms[platform].Executables)
}
