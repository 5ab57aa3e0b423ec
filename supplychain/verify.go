package supplychain

import (
	"slices"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
)

// Demands holds what a verifier requires, in addition to a project that matches its lock.
type Demands struct {
	// Review requires an approved review.
	Review bool `json:"review,omitzero"`
	// Signer must have signed the lock, unless it is the zero value.
	Signer Signer `json:"signer,omitzero"`
	// Production requires a review, a Signer, this platform's runtime pins, a sandbox on every binding, the manifest's
	// "entries", and budgets in the program.
	Production bool `json:"production,omitzero"`
}

// A Report is the outcome of a verification.
type Report struct {
	// Diagnostics holds the errors, then the warnings, then the notes.
	Diagnostics []*diag.Diagnostic
	// Review is "approved", "rejected", "pending", or "" for a review that is absent or void.
	Review string
	// SignedBy names the key or the identity whose signature was checked, or is "".
	SignedBy string
	// Unpinned names what the lock does not pin, such as the interpreters.
	Unpinned []string

	// matched says that there was no error before the demands of the profile prod were checked.
	matched bool
}

// Passed reports whether no diagnostic is an error.
func (r *Report) Passed() bool { return !diag.List(r.Diagnostics).Failed() }

// OnlyProfileFailed reports whether the project matches its lock, and every error is an unmet demand of the profile prod.
func (r *Report) OnlyProfileFailed() bool { return r.matched && !r.Passed() }

// Errors returns the diagnostics that are errors.
func (r *Report) Errors() diag.List {
	return slices.DeleteFunc(slices.Clone(r.Diagnostics), func(d *diag.Diagnostic) bool { return d.Severity != diag.Error })
}

// Verify compares the project with its lock. It writes nothing to the project, and reaches
// the network only for a keyless [Signer] with no trusted root of its own.
func Verify(l *manifest.Layout, d Demands, host Host) *Report {
	k, err := Load(l)
	if err != nil {
		return &Report{Diagnostics: diag.All(err, errcode.SupplyChainLockInvalid)}
	}
	p, errs := readProject(l)
	report := k.check(p, d, host, false)
	for _, err := range errs {
		// If a file is already reported as missing or changed, the reason why it does not load adds nothing.
		problems := diag.All(err, errcode.SupplyChainLockInvalid)
		if !slices.ContainsFunc(report.Diagnostics, func(d *diag.Diagnostic) bool { return d.File == problems[0].File && d.Severity == diag.Error }) {
			report.Diagnostics = append(problems, report.Diagnostics...)
		}
	}
	return report
}

// Check is [Verify] for a caller that has loaded the lock and the project, and is about to run it. The dependencies must
// therefore be installed, and only the secrets file in use is compared.
func (k *Lock) Check(p Project, d Demands, host Host) *Report { return k.check(p, d, host, true) }

// check runs every check of a lock, in order. It goes on after a failure, so that one report names every problem.
func (k *Lock) check(p Project, d Demands, host Host, toRun bool) *Report {
	c := k.compare(p, host)
	report := &Report{Unpinned: k.unpinnedInterpreters(c.m)}
	if (p.Manifest == nil || p.program() == nil) && !c.problems.Failed() {
		c.report(errcode.SupplyChainAuthorityMismatch, k.name, "its record of authority cannot be checked, since the AIR, the manifest or the policy does not load").Hintf("correct that file")
	}
	if !c.problems.Failed() {
		c.checkCompiled(p, host, false)
	}
	if k.isVersion1() {
		report.Unpinned = append(report.Unpinned, c.checkVersion1(d.Production)...)
	} else if c.hasBindings {
		c.compareInstalled(toRun || d.Production)
		c.compareSecrets(!toRun)
	}
	if pinned := k.runtime(); pinned != nil && c.hasBindings {
		c.compareRuntime(pinned, host)
	}
	for _, e := range c.findUnpinnedCode(k.doc.Content.Handlers, k.installed()) {
		report.Unpinned = append(report.Unpinned, "code in "+e.place)
		problem := c.unpinnedCodeError(e)
		if k.isVersion1() && !d.Production {
			problem.Severity = diag.Warning
		}
		c.problems = append(c.problems, problem)
	}
	slices.Sort(report.Unpinned)
	report.Unpinned = slices.Compact(report.Unpinned)
	report.Review = c.checkReview(d.Review || d.Production)
	report.SignedBy = c.checkSignature(d.Signer)
	report.matched = !c.problems.Failed()
	if d.Production {
		c.checkProduction(p, d)
	}
	report.Diagnostics = slices.Concat(c.problems, c.handlerRemarks(k.doc.Content.Handlers, k.name))
	rank := map[diag.Severity]int{diag.Warning: 1, note: 2}
	slices.SortStableFunc(report.Diagnostics, func(a, b *diag.Diagnostic) int { return rank[a.Severity] - rank[b.Severity] })
	k.checked.Store(report)
	return report
}

// Checked returns the report of the latest [Lock.Check], or nil.
func (k *Lock) Checked() *Report { return k.checked.Load() }

// loadMatching loads a lock that is about to be reviewed or signed, and refuses it if the project does not match. It skips
// the dependencies and the runtime, which a reviewer's machine need not have. approving is false for a rejection, which
// needs fewer checks because it allows nothing.
func loadMatching(l *manifest.Layout, host Host, approving bool) (*Lock, *comparison, error) {
	k, err := Load(l)
	if err != nil {
		return nil, nil, err
	}
	p, errs := readProject(l)
	c := k.compare(p, host)
	if approving && !c.problems.Failed() {
		c.checkCompiled(p, host, true)
		if !k.isVersion1() {
			c.compareSecrets(true)
		}
	}
	switch {
	case c.problems.Failed():
		return nil, nil, c.errors()
	case len(errs) > 0:
		return nil, nil, errs[0]
	}
	return k, c, nil
}
