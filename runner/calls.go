package runner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"touba/air"
	"touba/flow"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/trace"
)

// A callEntry is a tool call in the journal. One that is not Finished has started, and no more is known.
type callEntry struct {
	gate.Dispatch `json:",inline"`
	Tool          air.Ref    `json:"tool_ref"`
	Site          trace.Site `json:"site"`
	Digest        string     `json:"arguments_digest"`
	Attempt       int        `json:"attempt_index,omitzero"`
	// Authorities holds the roles that let the call pass in spite of its flow contract.
	Authorities []string `json:"authority_roles,omitempty"`
	// Effects holds those that the call has reserved, and Settled what became of them.
	Effects []string     `json:"effects,omitempty"`
	Settled flow.Outcome `json:"settled,omitempty"`

	Finished     bool             `json:"finished,omitzero"`
	Value        any              `json:"value,omitzero"`
	Problem      *diag.Diagnostic `json:"problem,omitzero"`
	Details      trace.Payload    `json:"details,omitzero"`
	Irreversible bool             `json:"irreversible,omitzero"`
}

// callsIn returns a journal's calls by path. One that cannot be read is refused when the replay meets it.
func callsIn(journal trace.Journal) map[string]*callEntry {
	calls := map[string]*callEntry{}
	for key := range journal {
		if path, isCall := strings.CutPrefix(key, callKey); isCall {
			if entry, _ := recall[callEntry](journal, key); entry != nil {
				calls[path] = entry
			}
		}
	}
	return calls
}

func lostCalls(journal trace.Journal) map[string]*callEntry {
	calls := callsIn(journal)
	maps.DeleteFunc(calls, func(_ string, entry *callEntry) bool { return entry.Finished || !entry.Outward })
	return calls
}

// reportLost names the calls whose outcome is still unknown when their run ends.
func reportLost(r *trace.Recorder, lost map[string]*callEntry) (warnings []*Diagnostic) {
	for _, path := range slices.Sorted(maps.Keys(lost)) {
		call := lost[path]
		r.Record(trace.Event{Kind: "unknown_outcome_left", Site: call.Site, Payload: trace.Payload{"tool_ref": call.Tool, "call_path": path}})
		warnings = append(warnings, diag.Warningf(errcode.EffectOutcomeUnknown, "the call to %s at %s may have taken effect before it was cut off", call.Tool.Name(), call.Site.Source).
			Hintf("look at the system that it writes to"))
	}
	return warnings
}

// restoreGate gives the gate the calls of earlier turns, all at once, since a replay may meet them in any order.
func (s *session) restoreGate() {
	s.lost, s.unsaved, s.changed = lostCalls(s.journal), map[string]*callEntry{}, map[air.Ref]bool{}
	for _, entry := range callsIn(s.journal) {
		if entry.Finished && entry.Irreversible {
			s.changed[entry.Tool] = true
		}
		s.gate.Calls.Store(max(s.gate.Calls.Load(), entry.Number))
		if s.gate.Reserve(entry.Effects); entry.Finished {
			s.gate.Settle(entry.Effects, entry.Settled)
		}
	}
}

// CallTool answers from the journal if it can, and otherwise takes the call to the gate.
func (s *session) CallTool(ctx context.Context, call *gate.Call) (gate.Outcome, error) {
	entry := &callEntry{Tool: call.Tool.Ref, Site: call.Site, Digest: s.digest(call.Tool.Ref, namedArguments(call.Tool, call.Args))}
	earlier, err := recall[callEntry](s.journal, callKey+call.Path)
	switch {
	case err != nil:
		return gate.Outcome{}, err
	case earlier == nil:
		return s.makeCall(ctx, call, entry, false)
	case earlier.Digest != entry.Digest:
		return gate.Outcome{}, journalEdited("it has another call in the place of this one")
	case earlier.Finished:
		return s.replayCall(call, earlier)
	}

	call.Attempt = earlier.Attempt + 1
	entry.Attempt, entry.Irreversible, entry.Effects = call.Attempt, earlier.Outward, earlier.Effects
	if !earlier.Outward {
		return s.makeCall(ctx, call, entry, false)
	}
	if asked := s.journal[requestKey+s.requestID(UnknownOutcome, call.Path, call.Attempt)] != nil; earlier.Idempotent && !asked {
		if outcome, err := s.makeCall(ctx, call, entry, true); !errors.Is(err, errRetryRefused) {
			return outcome, err
		}
	}
	value, err := s.settleUnknown(call, earlier.Authorities)
	if value == nil && err == nil {
		return s.makeCall(ctx, call, entry, false)
	}
	if value != nil {
		s.gate.Settle(earlier.Effects, flow.Succeeded)
		earlier.Value, earlier.Irreversible, earlier.Settled = air.Plain(value), true, flow.Succeeded
		s.finishCall(call, earlier)
	}
	return gate.Outcome{Value: value, Irreversible: true}, err
}

// errRetryRefused says that a call that nobody was asked about could not be made again, so its outcome is still unknown.
var errRetryRefused = errors.New("the retry was refused")

func (s *session) makeCall(ctx context.Context, call *gate.Call, entry *callEntry, unasked bool) (gate.Outcome, error) {
	if err := cmp.Or(s.alreadyRefused(), s.overdrawn, s.stillWaiting(call), s.suspension()); err != nil {
		return gate.Outcome{Irreversible: entry.Irreversible}, err
	}
	call.Approve = func(b *manifest.Binding, rulings []gate.Ruling) error {
		for _, ruling := range rulings {
			entry.Authorities = append(entry.Authorities, ruling.Role)
		}
		return s.approveCall(call, b, rulings)
	}
	dispatched := false
	call.Dispatching = func(d gate.Dispatch) {
		if entry.Dispatch, dispatched = d, true; call.Labels != nil {
			entry.Effects = call.Labels.Contract.Effects
		}
		s.Remember(callKey+call.Path, entry)
	}
	outcome, err := s.gate.Invoke(ctx, call)
	outcome.Irreversible = outcome.Irreversible || entry.Irreversible
	problem, refused := errors.AsType[*diag.Diagnostic](err)
	switch {
	case err != nil && !refused:
		if outcome.Started && entry.Outward {
			s.noteOutward(call.Path, entry, false)
		}
		return outcome, err
	case unasked && !dispatched:
		return outcome, errRetryRefused
	case refused:
		s.mask(&Result{Problems: []*Diagnostic{problem}})
	}
	entry.Value, entry.Problem = air.Plain(outcome.Value), problem
	entry.Details, entry.Irreversible, entry.Settled = outcome.Details, outcome.Irreversible, outcome.Effects
	s.finishCall(call, entry)
	// Any other call can simply be made again, so its outcome may wait for the next write.
	if entry.Outward {
		failure := s.Sync()
		if outcome.Started || entry.Irreversible {
			s.noteOutward(call.Path, entry, failure == nil)
		}
		err = cmp.Or(failure, err)
	}
	return outcome, err
}

func (s *session) finishCall(call *gate.Call, entry *callEntry) {
	entry.Finished = true
	s.Remember(callKey+call.Path, entry)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.lost, call.Path)
}

func (s *session) replayCall(call *gate.Call, entry *callEntry) (gate.Outcome, error) {
	outcome := gate.Outcome{Irreversible: entry.Irreversible, Details: entry.Details}
	if entry.Problem != nil {
		return outcome, entry.Problem
	}
	var bad *air.Mismatch
	if outcome.Value, bad = s.gate.Types.Decode(call.Tool.Gives, entry.Value); bad != nil {
		return outcome, journalEdited("the result of %s %s", call.Tool.Ref.Name(), bad.Problem)
	}
	return outcome, nil
}
