package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"touba/air"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/supplychain"
	"touba/trace"
)

// Trust says what a run demands of the project's lock.
type Trust struct {
	// Unlocked acts as if the project had no lock. The trace says so.
	Unlocked bool `json:"unlocked,omitzero"`
	// Demands asks for a review, a signer or the profile prod. Each needs a lock, and so rules out Unlocked.
	Demands supplychain.Demands `json:"demands,omitzero"`
}

// both returns all that either demands, with the first's signer if it names one.
func both(first, second supplychain.Demands) supplychain.Demands {
	return supplychain.Demands{
		Review: first.Review || second.Review, Production: first.Production || second.Production, Signer: cmp.Or(first.Signer, second.Signer),
	}
}

func (a *admission) checkLock(o *Options) (err error) {
	switch {
	case o.Trust.Unlocked:
		return o.Trust.Demands.LockRequired("--unlocked passes over the lock")
	case !a.layout.Locked():
		return o.Trust.Demands.LockRequired("the project has no lock")
	}
	if a.lock, err = supplychain.Load(a.layout); err != nil {
		return a.lockRefusal(o.Trust.Demands, diag.All(err, errcode.SupplyChainAdmissionRefused))
	}
	// This comes before the check, so that deleting the lock is no way round a refusal.
	if err := supplychain.MarkLocked(a.layout); err != nil {
		return stateUnavailable(err)
	}
	a.lock.GuardSecrets(a.layout, a.secrets, a.policies)
	return a.checkDemands(o.Trust.Demands)
}

// checkDemands checks the project against the lock that has been loaded.
func (a *admission) checkDemands(demands supplychain.Demands) error {
	project := supplychain.Project{Layout: a.layout, AIRData: a.airData, ManifestData: a.manifestData, Program: a.program, Manifest: a.manifest}
	// The policies remember each interpreter, so the one that is checked is the one that is launched.
	host := supplychain.Host{Interpreter: func(_ *manifest.Manifest, tool air.Ref) ([]string, error) {
		return a.policies.Interpreter(context.Background(), tool)
	}}
	report := a.lock.Check(project, demands, host)
	causes := slices.DeleteFunc(diag.List(slices.Clone(report.Diagnostics)), func(d *diag.Diagnostic) bool { return d.Severity != diag.Error })
	switch {
	case len(causes) == 0:
		return nil
	case strings.HasPrefix(string(causes[0].Code), "Hardened"):
		// The profile's demands are listed last, so the lock itself is in order.
		return causes
	}
	return a.lockRefusal(demands, causes)
}

func (a *admission) lockRefusal(demands supplychain.Demands, causes diag.List) error {
	refusal := diag.Errorf(errcode.SupplyChainAdmissionRefused, "the lock does not vouch for the project as it is, so nothing was run").In(a.layout.Name(a.layout.Lock))
	if demands == (supplychain.Demands{}) {
		refusal.Hintf("while you work on the project, `touba run --unlocked` passes over the lock")
	}
	return append(diag.List{refusal}, causes...)
}

func (a *admission) takeSnapshots(o *Options) (err error) {
	if err := trace.MakeStateDir(a.layout.State()); err != nil {
		return stateUnavailable(err)
	}
	a.snapshots, err = supplychain.TakeSnapshots(a.layout, a.manifest, a.lock)
	if problem, ok := err.(*diag.Diagnostic); ok && a.lock != nil && problem.Code == errcode.HandlerChanged { //nolint:errorlint // it is never wrapped
		return a.lockRefusal(o.Trust.Demands, diag.List{problem})
	}
	return err
}

// warnings returns what the manifest grants beyond need, and what the lock does not pin.
func (a *admission) warnings() []*diag.Diagnostic {
	warnings := a.manifest.Warnings(a.program)
	if a.lock != nil {
		warnings = append(warnings, a.lock.Checked().Gaps()...)
	}
	return warnings
}

// describeLock adds to the first event of a run what vouches for its code.
func (a *admission) describeLock(o *Options, payload trace.Payload) {
	maps.Copy(payload, gate.DescribeLock(a.lock, o.Trust.Unlocked))
	if a.lock != nil && o.Trust.Demands.Production {
		payload["profile"] = "prod"
	}
}
