package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"touba/air"
	"touba/gate/admit"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/manifest"
	"touba/runner/internal/approval"
	"touba/runner/internal/input"
	"touba/runner/internal/journal"
	"touba/trace"
	"touba/trace/event"
)

// ResumeOptions says which run goes on, and with what decision.
type ResumeOptions struct {
	// Layout needs only Dir: the run's own files are used, unless it names others.
	Layout manifest.Layout
	// Run is an identifier, the start of one, or "last".
	Run string
	// Decision is nil for a run whose process died, or whose request is past its deadline.
	Decision *Decision
	// Limits can only lower those that the run has.
	Limits air.Limits
	// Trust is demanded as well as what the run has, and the run keeps its demands.
	Trust    Trust
	Observer Observer

	service *service
	// signer is zero for the account that runs this process.
	signer approval.Signer
}

// Resume goes on with a run that is paused, or whose process died. It replays
// the run's journal, so no finished call is made again. If it refuses, the run stays as it was.
func Resume(ctx context.Context, r ResumeOptions) *Result {
	layout, err := r.Layout.Resolve()
	if err != nil {
		return new(Result).fail(err)
	}
	id, err := findRun(layout, r.Run)
	if err != nil {
		return new(Result).fail(err)
	}
	s, err := newSession(layout, &Options{Observer: r.Observer, service: r.service}, id)
	if err != nil {
		return new(Result).fail(err)
	}
	defer s.close()
	run, err := s.reopen()
	if err != nil {
		return new(Result).fail(err)
	}

	who := cmp.Or(r.signer, approval.LocalAccount())
	err = s.readmit(&r, run)
	if s.admission != nil {
		defer s.admission.Close()
	}
	var args []value.Value
	if err == nil {
		args, err = input.Arguments(s.entry, s.Program.TypeIndex(), s.options.Inputs, nil)
	}
	if err == nil {
		s.approvals = s.newLedger()
		if s.verdict, err = s.approvals.Decide(r.Decision, who, run.State); err != nil {
			s.result.Requests = s.approvals.Open()
		}
	}
	if err != nil {
		return s.refuseResume(layout, who, err)
	}
	s.journal.Origin.Limits, s.journal.Origin.Trust.Demands = s.options.Limits, s.options.Trust.Demands
	s.journal.SaveOrigin()
	s.recorder.SetState(trace.Running, "")
	return s.execute(ctx, event.RunResumed, args, nil)
}

func findRun(l *manifest.Layout, id string) (string, error) {
	store, err := OpenTraces(l)
	if store == nil {
		return "", cmp.Or(err, trace.UnknownRun(id))
	}
	defer store.Close()
	run, err := store.Run(id)
	return run.ID, err
}

// reopen loads what earlier turns left, now that no other process has the run.
func (s *session) reopen() (trace.Run, error) {
	id := s.result.RunID
	run, err := s.store.Run(id)
	if err != nil {
		return run, err
	}
	if !slices.Contains(journal.OpenStates, run.State) || run.State == trace.CancelRequested {
		return run, notGoing(errcode.HumanApprovalCheckpointAlreadyConsumed, run)
	}
	s.journal, s.recorder, err = journal.Open(s.store, run)
	return run, err
}

// readmit admits the project again, and refuses one that is not what the run began with, or is less protected.
func (s *session) readmit(r *ResumeOptions, run trace.Run) error {
	start, o, given := s.journal.Origin, s.options, r.Layout
	o.Layout = manifest.Layout{
		Dir: given.Dir, AIR: cmp.Or(given.AIR, start.Files[0]), Manifest: cmp.Or(given.Manifest, start.Files[1]),
		Lock: cmp.Or(given.Lock, start.Files[2]), Secrets: cmp.Or(given.Secrets, start.Files[3]),
	}
	o.Entry, o.Inputs, o.Trust, o.Timeout = string(start.Entry), start.Inputs, Trust(start.Trust), time.Duration(start.TimeoutMS)*time.Millisecond
	o.MaxLoopIterations, o.MaxCallDepth, o.MaxAgentSteps, o.CatalogueFirst = start.LoopIterations, start.CallDepth, start.AgentSteps, start.CatalogueFirst
	o.Limits, o.triggered = air.Limits{}, start.Event != nil
	maps.Copy(o.Limits, start.Limits)
	lower(o.Limits, r.Limits)
	if err := o.check(); err != nil {
		return err
	}
	layout, err := o.Layout.Resolve()
	if err != nil {
		return err
	}
	o.Trust.Demands = mergeDemands(start.Trust.Demands, r.Trust.Demands)
	if start.Trust.Unlocked && o.Trust != Trust(start.Trust) {
		return diag.Errorf(errcode.HumanApprovalCheckpointIncompatible, "%s began with --unlocked, so no lock vouches for it", run.ID).
			Hintf("resume it without demands on the lock, or end it with `touba cancel %s`", run.ID)
	}
	if start.Trust == (journal.Trust{}) && !start.Locked {
		o.Trust.Unlocked = r.Trust.Unlocked
	}

	s.admission, err = admitRun(layout, o)
	incompatible := func(what, hint string) error {
		return diag.Errorf(errcode.HumanApprovalCheckpointIncompatible, "%s since %s began", what, run.ID).Hintf("%s, or end the run with `touba cancel %s`", hint, run.ID)
	}
	switch {
	case s.Program != nil && s.airDigest() != run.AIRDigest:
		return incompatible("the AIR has changed", "restore the AIR that the run began with, together with its sources and any lock")
	case s.Manifest != nil && fixedManifestDigest(s.ManifestData) != start.ManifestDigest:
		return incompatible("the manifest has changed", `only "approvers" and "audiences" may change: put the rest back`)
	case err != nil:
		return err
	case start.Locked && (s.Lock == nil || r.Trust.Unlocked):
		return incompatible("the lock has been removed or passed over", "resume it with the lock")
	case r.Trust.Unlocked && !o.Trust.Unlocked:
		return o.Trust.Demands.LockRequired("--unlocked ignores the lock")
	}
	// A lock has one signature, so another signer passes only as another name for the run's own.
	if second := mergeDemands(r.Trust.Demands, o.Trust.Demands); second != o.Trust.Demands {
		return s.CheckDemands(context.Background(), second)
	}
	return nil
}

// refuseResume leaves the attempt in the trace, and the run as it was.
func (s *session) refuseResume(l *manifest.Layout, who approval.Signer, refusal error) *Result {
	r := s.result.fail(refusal)
	r.Resumable = true
	cmp.Or(s.admission, &admission{Project: &admit.Project{Layout: l}}).mask(r)
	if r.Reason == string(errcode.HumanApprovalResumeDecisionRequired) {
		return r
	}
	s.recorder.Record(trace.Draft{Data: event.ResumeRefused.With(event.ResumeRefusal{Code: diag.Code(r.Reason), Subject: who.String()})})
	if err := s.recorder.Sync(); err != nil {
		r.Problems = append(r.Problems, diag.From(err, errcode.InternalError))
	}
	return r
}
