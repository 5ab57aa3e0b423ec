package runner

import (
	"cmp"
	"context"
	"os"

	"touba/air"
	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/runner/internal/input"
	"touba/supplychain"
	"touba/trace"
	"touba/trace/event"
)

// Trust says what a run demands of the project's lock.
type Trust struct {
	// Unlocked ignores the lock, and the trace says so.
	Unlocked bool `json:"unlocked,omitzero"`
	// Demands asks for a review, a signer or the profile prod. Each needs a lock, and so rules out Unlocked.
	Demands supplychain.Demands `json:"demands,omitzero"`
}

// mergeDemands returns all that either argument demands. If both name a signer, it keeps the first's.
func mergeDemands(first, second supplychain.Demands) supplychain.Demands {
	return supplychain.Demands{
		Review: first.Review || second.Review, Production: first.Production || second.Production, Signer: cmp.Or(first.Signer, second.Signer),
	}
}

// An admission is an admitted project, with the entry that a run starts at.
type admission struct {
	*admit.Project
	entry *air.Callable
}

// admitRun admits the project, and then checks the run's inputs and chooses its entry.
// Beside a refusal it returns what was loaded until then.
func admitRun(layout *manifest.Layout, o *Options) (*admission, error) {
	project, err := admit.Admit(context.Background(), admit.Options{Purpose: admit.Run, Layout: *layout, Unlocked: o.Trust.Unlocked, Demands: o.Trust.Demands})
	project.Layout = layout
	a := &admission{Project: project}
	if err != nil {
		return a, err
	}
	a.Stage = "inputs"
	err = checkInputsJSON(o)
	if err == nil {
		a.Stage = "entry"
		err = a.chooseEntry(o)
	}
	if err != nil {
		a.Close()
	}
	return a, err
}

func checkInputsJSON(o *Options) error {
	_, err := input.Parse(o.Inputs)
	return err
}

// mask removes the project's secrets from a result's messages.
func (a *admission) mask(r *Result) {
	vault := a.Secrets
	if vault == nil {
		// The admission ended before the secrets were read. A malformed file has none to mask.
		vault, _ = admit.OpenSecrets(a.Layout)
	}
	r.Detail = vault.Mask(r.Detail)
	for _, d := range r.Problems {
		d.Redact(vault)
	}
}

func (a *admission) airDigest() string {
	if a.Program == nil {
		return ""
	}
	return supplychain.Digest(a.AIRData)
}

// refuse leaves a trace of a refused admission, unless the folder is no project at all.
func refuse(layout *manifest.Layout, a *admission, refusal error) *Result {
	result := new(Result).fail(refusal)
	a.mask(result)
	if _, err := os.Stat(layout.State()); err != nil && a.AIRData == nil {
		return result
	}
	store, err := trace.Open(layout.State())
	if err == nil {
		defer store.Close()
		id := trace.NewRunID()
		r := store.Begin(trace.Run{ID: id, AIRDigest: a.airDigest()})
		for _, problem := range result.Problems {
			e := trace.NewEvent(trace.Site{Source: problem.Place.String()}, event.AdmissionRefused.With(event.AdmissionRefusal{Code: problem.Code, Stage: string(a.Stage)}))
			// A message about inputs may quote them.
			if a.Stage != "inputs" {
				e.Message = problem.Message
			}
			r.Record(e)
			if a.Stage == "triggers" {
				refusal := event.Trigger{Code: problem.Code}
				if problem.Code == errcode.TriggerLimitExceeded {
					refusal.Reason = "manifest_limit_exceeds_air"
				}
				e.Data = event.TriggerEventRefused.With(refusal)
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
