package runner

import (
	"os"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/runner/internal/input"
	"touba/secrets"
	"touba/supplychain"
	"touba/trace"
)

// An admission is a project that has passed the checks that come before a run.
// Each file is read once, so the bytes that were checked are the bytes that are used.
type admission struct {
	layout    *manifest.Layout
	program   *air.Program
	manifest  *manifest.Manifest
	lock      *supplychain.Lock
	policies  *manifest.Policies
	snapshots *supplychain.Snapshots
	secrets   *secrets.Vault
	entry     *air.Callable

	airData, manifestData []byte
	// stage names the check under way.
	stage string
}

// admit returns how far it came, beside any refusal.
func admit(layout *manifest.Layout, o *Options) (*admission, error) {
	a := &admission{layout: layout}
	for _, stage := range []struct {
		name  string
		check func(*Options) error
	}{
		{"air", a.loadAIR},
		{"air", a.checkMemories},
		{"manifest", a.loadManifest},
		{"manifest", a.checkFlowBindings},
		{"secrets", a.openSecrets},
		{"secrets", a.preparePolicies},
		{"supply_chain", a.checkLock},
		{"air", a.restoreApprovals},
		{"inputs", checkInputsJSON},
		{"entry", a.chooseEntry},
		{"code", a.takeSnapshots},
	} {
		a.stage = stage.name
		if err := stage.check(o); err != nil {
			return a, err
		}
	}
	return a, nil
}

func (a *admission) loadAIR(*Options) (err error) {
	name := a.layout.Name(a.layout.AIR)
	if a.airData, err = air.ReadFile(a.layout.AIR, name); err == nil {
		a.program, err = air.LoadNamed(name, a.airData)
	}
	return err
}

func checkInputsJSON(o *Options) error {
	_, err := input.Parse(o.Inputs)
	return err
}

func (a *admission) checkMemories(*Options) error {
	return a.program.CheckMemories(a.layout.Name(a.layout.AIR))
}

func (a *admission) loadManifest(*Options) (err error) {
	if a.manifestData, err = manifest.ReadFile(a.layout); err == nil {
		a.manifest, err = manifest.Load(a.layout, a.manifestData)
	}
	return err
}

// checkFlowBindings refuses a handler that could fetch or send behind its contract's back.
func (a *admission) checkFlowBindings(*Options) error {
	return a.manifest.CheckFlow(a.program.Callables...)
}

// SecretPaths says where a project keeps its secrets.
func SecretPaths(l *manifest.Layout) secrets.Paths {
	return secrets.Paths{File: l.Secrets, Name: l.Name(l.Secrets), Required: l.NamesSecrets(), Store: l.SecretStore(), Key: l.SecretKey()}
}

func (a *admission) openSecrets(*Options) (err error) {
	a.secrets, err = secrets.Open(SecretPaths(a.layout))
	return err
}

func (a *admission) preparePolicies(*Options) (err error) {
	a.policies, err = a.manifest.Policies(a.program)
	return err
}

// mask takes any secret out of what a result says.
func (a *admission) mask(r *Result) {
	vault := a.secrets
	if vault == nil {
		// Admission ended before the secrets were read. A file that is malformed gives none.
		vault, _ = secrets.Open(SecretPaths(a.layout))
	}
	r.Detail = vault.Mask(r.Detail)
	for _, d := range r.Problems {
		d.Redact(vault)
	}
}

func (a *admission) airDigest() string {
	if a.program == nil {
		return ""
	}
	return supplychain.Digest(a.airData)
}

// refuse leaves a trace of a refused admission, unless the folder is no project at all.
func refuse(layout *manifest.Layout, a *admission, refusal error) *Result {
	result := new(Result).fail(refusal)
	a.mask(result)
	if _, err := os.Stat(layout.State()); err != nil && a.airData == nil {
		return result
	}
	store, err := trace.Open(layout.State())
	if err == nil {
		defer store.Close()
		id := trace.NewRunID()
		r := store.Begin(trace.Run{ID: id, AIRDigest: a.airDigest()})
		for _, problem := range result.Problems {
			e := trace.Event{Kind: "admission_refused", Site: trace.Site{Source: problem.Place.String()}, Payload: trace.Payload{"code": problem.Code, "stage": a.stage}}
			// A message about inputs may quote them.
			if a.stage != "inputs" {
				e.Message = problem.Message
			}
			r.Record(e)
			if a.stage == "triggers" {
				e.Kind, e.Payload = "trigger_event_refused", trace.Payload{"code": problem.Code}
				if problem.Code == errcode.TriggerLimitExceeded {
					e.Payload["reason"] = "manifest_limit_exceeds_air"
				}
				r.Record(e)
			}
		}
		r.SetState(trace.Refused, result.Reason)
		if err = r.Sync(); err == nil {
			result.RunID = id
		}
	}
	if err != nil && result.Reason != string(errcode.ProjectStateUnavailable) {
		result.Problems = append(result.Problems, diag.From(err, errcode.InternalError))
	}
	return result
}
