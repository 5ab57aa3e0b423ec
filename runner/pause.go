package runner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/air"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/runner/internal/interp"
	"touba/trace"
)

// A RequestKind says what a paused run needs from a person.
type RequestKind string

// The kinds of request.
const (
	// Approval takes a yes or a no.
	Approval RequestKind = "approval"
	// Question takes an answer.
	Question RequestKind = "question"
	// UnknownOutcome is a call that was under way when the run's process died.
	// A yes makes it again, a no stops the run, and an answer is taken as its result.
	UnknownOutcome RequestKind = "unknown_outcome"
)

// A Request is one thing that a paused run waits for.
type Request struct {
	ID    string      `json:"request_id"`
	RunID string      `json:"run_id"`
	Kind  RequestKind `json:"kind"`
	// Mode is "required_approval" or "agent_review", for an approval.
	Mode string `json:"mode,omitempty"`
	// Source is the statement's place, and Tool is set if the request is about a call.
	Source string  `json:"source_ref"`
	Tool   air.Ref `json:"tool_ref,omitempty"`
	// Subject is the JSON of a call's arguments, an approval's context or a prompt.
	Subject jsontext.Value `json:"subject"`
	// Gaps says what the call's flow contract lacks, which an approval lets pass.
	Gaps []string `json:"gaps,omitempty"`
	// Roles holds the roles that the signer needs, every one of them.
	Roles       []string  `json:"roles"`
	RequestedAt time.Time `json:"requested_at"`
	// Deadline, unless zero, is when any decision starts to count as "expired".
	Deadline time.Time `json:"deadline,omitzero"`
}

// A request is a [Request] in the journal.
type request struct {
	Request `json:",inline"`
	Site    trace.Site `json:"site"`
	Path    string     `json:"call_path"`
	// Digest ties a decision to the subject that was shown.
	Digest      string    `json:"subject_digest"`
	Authorities []air.Ref `json:"authorities,omitempty"`
	// These bar the run's initiator, its earlier signers, and the members of some roles.
	NotInitiator bool     `json:"not_initiator,omitzero"`
	NotPrevious  bool     `json:"not_previous,omitzero"`
	Excluded     []string `json:"excluded_roles,omitempty"`
	// Handled holds the verdicts for which the program has a branch. Any other no stops the run.
	Handled []string `json:"handled_decisions,omitempty"`

	timeout time.Duration
}

// A decision is what was decided on a request, in the journal.
type decision struct {
	// Verdict is "approved", "rejected", "expired" or "answered".
	Verdict string    `json:"decision"`
	Answer  any       `json:"answer,omitzero"`
	Comment string    `json:"comment,omitempty"`
	Signer  string    `json:"subject_ref,omitempty"`
	Roles   []string  `json:"attested_roles,omitempty"`
	At      time.Time `json:"accepted_at"`
}

const (
	approved = "approved"
	rejected = "rejected"
	expired  = "expired"
	answered = "answered"
)

// Each kind of request has its own reason for a pause, and its own start of event names.
var requestWords = map[RequestKind]struct{ pending, events string }{
	Approval:       {"human_approval_pending", "human_approval"},
	Question:       {"user_input_pending", "user_interaction"},
	UnknownOutcome: {"unknown_outcome_pending", "unknown_outcome"},
}

func (r *request) pauseReason() string { return requestWords[r.Kind].pending }

func (r *request) event(step string, payload trace.Payload) trace.Event {
	payload["request_id"], payload["call_path"], payload["subject_digest"] = r.ID, r.Path, r.Digest
	if r.Tool != "" {
		payload["tool_ref"] = r.Tool
	}
	if r.Authorities != nil {
		payload["authority_refs"] = r.Authorities
	}
	return trace.Event{Kind: requestWords[r.Kind].events + "_" + step, Site: r.Site, Payload: payload}
}

// requestID is the same on every replay, and differs for each pass, branch and attempt.
func (s *session) requestID(kind RequestKind, path string, attempt int) string {
	return fmt.Sprintf("req-%.6x", sha256.Sum256(encode([]any{s.result.RunID, kind, path, attempt})))
}

func (s *session) newRequest(kind RequestKind, site trace.Site, path string, subject any) *request {
	return &request{
		Request: Request{ID: s.requestID(kind, path, 0), RunID: s.result.RunID, Kind: kind, Source: site.Source, Subject: encode(subject)},
		Site:    site, Path: path, Digest: s.digest(subject),
	}
}

// demand adds a policy to a request. Of two policies, all that either demands holds.
func (r *request) demand(role, distinctFrom, excluded string, timeout time.Duration) {
	if role != "" && !slices.Contains(r.Roles, role) {
		r.Roles = append(r.Roles, role)
	}
	if excluded != "" {
		r.Excluded = append(r.Excluded, excluded)
	}
	r.NotInitiator = r.NotInitiator || strings.Contains(distinctFrom, "initiator")
	r.NotPrevious = r.NotPrevious || strings.Contains(distinctFrom, "previous")
	if timeout > 0 {
		r.timeout = min(timeout, cmp.Or(r.timeout, timeout))
	}
}

// await returns the decision on a request, or the pause that waits for one.
func (s *session) await(r *request) (*decision, error) {
	earlier, err := recall[request](s.journal, requestKey+r.ID)
	switch {
	case err != nil:
		return nil, err
	case earlier == nil:
		if err := s.screen(r.ID, []byte(r.Subject)); err != nil {
			return nil, err
		}
		if r.RequestedAt = time.Now().UTC(); r.timeout > 0 {
			r.Deadline = r.RequestedAt.Add(r.timeout)
		}
		s.Remember(requestKey+r.ID, r)
		payload := trace.Payload{"roles": r.Roles}
		if !r.Deadline.IsZero() {
			payload["deadline"] = r.Deadline.Format(time.RFC3339)
		}
		s.record(r.event("requested", payload))
	case earlier.Digest != r.Digest || earlier.Tool != r.Tool:
		return nil, diag.Errorf(errcode.ToolApprovalOperationMismatch, "the request %s was for other arguments than these", r.ID).
			Hintf("find out who changed the store, and start the run again")
	default:
		r = earlier
	}
	if d, err := recall[decision](s.journal, decisionKey+r.ID); d != nil || err != nil {
		return d, err
	}
	return nil, s.pauseFor(r)
}

func (s *session) pauseFor(r *request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[r.ID] = r
	pause := &interp.Pause{Requests: []string{r.ID}}
	if r.Kind == UnknownOutcome {
		pause.Unknown = pause.Requests
	}
	return pause
}

// wait notes the requests that the run now waits for, and returns the first.
func (s *session) wait(ids []string) *request {
	s.Remember(waitingKey, ids)
	for _, id := range ids {
		s.result.Requests = append(s.result.Requests, s.requests[id].Request)
		s.Record(s.requests[id].event("paused", trace.Payload{}))
	}
	return s.requests[ids[0]]
}

func (s *session) Screen(m interp.Message) error { return s.screen(m.Path, m.Text) }

// screen refuses what holds a secret. A program can catch that, and the secrets
// can change during a pause, so a replay takes the verdict from the journal.
func (s *session) screen(name string, shown any) error {
	handle, err := recall[string](s.journal, screenKey+name)
	if err != nil {
		return err
	}
	if handle == nil {
		handle = new(s.secrets.Find(shown))
		s.Remember(screenKey+name, *handle)
	}
	if *handle != "" {
		return secretShown(*handle)
	}
	return nil
}

func secretShown(handle string) error {
	return diag.Errorf(errcode.SecretValueInUserInteraction, "a text to or from a person holds the value of the secret %s", handle).
		Hintf("a tool gets a secret by its handle: keep the value out of the program, its inputs and its answers")
}

func (s *session) Ask(q interp.Question) (air.Text, error) {
	d, err := s.await(s.newRequest(Question, q.Site, q.Path, air.Plain(q.Subject)))
	if err != nil {
		return "", err
	}
	answer, _ := d.Answer.(string)
	return air.Text(answer), nil
}

func (s *session) Approve(q interp.Question) (*air.Record, error) {
	r := s.newRequest(Approval, q.Site, q.Path, air.Plain(q.Subject))
	if r.Mode = "required_approval"; q.Policy.Review {
		r.Mode = "agent_review"
	}
	r.Handled = q.Handled
	r.demand(q.Policy.Role, q.Policy.DistinctFrom, q.Policy.ExcludeSigners, q.Timeout)
	d, err := s.await(r)
	if err != nil {
		return nil, err
	}
	optional := func(text string) air.Value {
		if text == "" {
			return air.NewOptional(air.OptionalOf(air.TypeText), nil)
		}
		return air.NewOptional(air.OptionalOf(air.TypeText), air.Text(text))
	}
	var roles []air.Value
	for _, role := range d.Roles {
		roles = append(roles, air.Text(role))
	}
	return air.NewRecord(air.ApprovalDecl(), []air.Value{
		air.Text(d.Verdict), optional(d.Signer), air.NewList(air.ListOf(air.TypeText), roles),
		air.Text(r.ID), air.Text(r.RunID), air.Text(d.At.Format("2006-01-02T15:04:05.000Z")), optional(d.Comment),
	}), nil
}

// callRequest makes a request about a call, under the policies of its tool and its binding.
func (s *session) callRequest(kind RequestKind, call *gate.Call, b *manifest.Binding) *request {
	r := s.newRequest(kind, call.Site, call.Path, namedArguments(call.Tool, call.Args))
	r.Tool = call.Tool.Ref
	if p := call.Tool.Approval; p != nil {
		var ms float64
		if p.TimeoutMS != nil {
			ms, _ = p.TimeoutMS.Value.(float64)
		}
		r.demand(p.Role, p.DistinctFrom, p.ExcludeSigners, time.Duration(ms)*time.Millisecond)
	}
	if b != nil && b.Approval != nil {
		p := b.Approval
		r.demand(p.Role, p.DistinctFrom, p.ExcludeSigners, time.Duration(p.TimeoutMS)*time.Millisecond)
	}
	return r
}

// approveCall returns nil once the call, with these very arguments and gaps, is
// approved: by its own policy, and by each ruling's role. One role is asked once.
func (s *session) approveCall(call *gate.Call, b *manifest.Binding, rulings []gate.Ruling) error {
	var requests []*request
	if call.Tool.NeedsApproval() || b.Approval != nil {
		requests = append(requests, s.callRequest(Approval, call, b))
	}
	for _, ruling := range rulings {
		i := slices.IndexFunc(requests, func(r *request) bool { return slices.Contains(r.Roles, ruling.Role) })
		if i < 0 {
			r := s.newRequest(Approval, call.Site, call.Path, namedArguments(call.Tool, call.Args))
			r.Tool, r.Roles = call.Tool.Ref, []string{ruling.Role}
			i, requests = len(requests), append(requests, r)
		}
		r := requests[i]
		r.Gaps, r.Authorities = append(r.Gaps, ruling.Gaps...), append(r.Authorities, ruling.Authorities...)
		// If the gaps have changed by the next turn, this is another request.
		r.ID = s.requestID(Approval, call.Path+s.digest(r.Roles, r.Gaps), 0)
	}
	var events []trace.Event
	for _, r := range requests {
		r.Mode = "required_approval"
		d, err := s.await(r)
		if err != nil {
			return err
		}
		if d.Verdict != approved {
			return d.stop(call.Site)
		}
		events = append(events, r.event("", trace.Payload{"subject_ref": d.Signer}))
	}
	for _, e := range events {
		e.Kind = "tool_approval_authorized"
		s.record(e)
	}
	return nil
}

// alreadyRefused stops the run before any new call to a tool or a model, after a rejection or an expiry that no
// branch handles. The gate may no longer ask: a gap can close during a pause, and an earlier check can fail.
// And the run's other parallel branches would go on to their ends.
func (s *session) alreadyRefused() error {
	for key := range s.journal {
		id, isDecision := strings.CutPrefix(key, decisionKey)
		if !isDecision {
			continue
		}
		d, err := recall[decision](s.journal, key)
		if err != nil {
			return err
		}
		if d.Verdict != rejected && d.Verdict != expired {
			continue
		}
		r, err := recall[request](s.journal, requestKey+id)
		if r == nil {
			return cmp.Or(err, journalEdited("it lacks the request %.40q", id))
		}
		if !slices.Contains(r.Handled, d.Verdict) {
			return d.stop(r.Site)
		}
	}
	return nil
}

func (d *decision) stop(at trace.Site) error {
	return &interp.Stop{Reason: "human_approval_" + d.Verdict, Site: at}
}

// stillWaiting spares a call whose approval is still open a second way through the gate.
func (s *session) stillWaiting(call *gate.Call) error {
	if s.journal == nil {
		return nil
	}
	id := s.requestID(Approval, call.Path, 0)
	r, err := recall[request](s.journal, requestKey+id)
	if r == nil || s.journal[decisionKey+id] != nil {
		return err
	}
	return s.pauseFor(r)
}

// settleUnknown asks what became of a call whose outcome was lost, of whoever
// had to approve that call, its authorities included. It returns the result that they give, or neither a
// result nor an error if the call is to be made again.
func (s *session) settleUnknown(call *gate.Call, authorities []string) (air.Value, error) {
	r := s.callRequest(UnknownOutcome, call, s.manifest.Bindings[call.Tool.Ref])
	for _, role := range authorities {
		r.demand(role, "", "", 0)
	}
	r.ID, r.timeout, r.NotPrevious = s.requestID(UnknownOutcome, call.Path, call.Attempt), 0, false
	d, err := s.await(r)
	switch {
	case err != nil:
		return nil, err
	case d.Verdict == approved:
		return nil, nil
	case d.Verdict != answered:
		return nil, d.stop(call.Site)
	}
	outcome, err := s.replayCall(call, &callEntry{Value: d.Answer})
	return outcome.Value, err
}

// waitingFor returns the requests of a run that have no decision.
func waitingFor(journal trace.Journal) (open []*request, err error) {
	var ids []string
	if data := journal[waitingKey]; data != nil && json.Unmarshal(data, &ids) != nil {
		return nil, journalEdited("its list of requests cannot be read")
	}
	for _, id := range ids {
		r, err := recall[request](journal, requestKey+id)
		if r == nil {
			return nil, cmp.Or(err, journalEdited("it lacks the request %.40q", id))
		}
		if journal[decisionKey+id] == nil {
			open = append(open, r)
		}
	}
	return open, nil
}

// Pending returns what the paused runs of a store wait for, the oldest run first.
func Pending(store *trace.Store) ([]Request, error) {
	runs, err := store.Runs(-1, trace.Paused)
	if err != nil {
		return nil, err
	}
	var pending []Request
	for _, run := range slices.Backward(runs) {
		journal := trace.Journal{}
		for _, prefix := range []string{waitingKey, requestKey, decisionKey} {
			part, err := store.Journal(run.ID, prefix)
			if err != nil {
				return nil, err
			}
			maps.Copy(journal, part)
		}
		// One damaged journal does not hide the other runs. A resume of it says what is wrong.
		open, _ := waitingFor(journal)
		for _, r := range open {
			pending = append(pending, r.Request)
		}
	}
	return pending, nil
}
