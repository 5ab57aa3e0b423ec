package runner

import (
	"cmp"
	"slices"
	"time"
	"unicode/utf8"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace"
)

const longestComment = 4096

// A Decision answers one request. Exactly one of Approve, Reject and Answer is set.
type Decision struct {
	// Request may be empty if the run waits for only one.
	Request         string
	Approve, Reject bool
	Answer          *string
	Comment         string
	// MadeAt, unless zero, keeps a decision that names no request from a run that
	// has paused since, as it has for the loser of two resumes that race.
	MadeAt time.Time
}

// decide journals the decision, and the expiry of every request that is past its deadline.
func (s *session) decide(given *Decision, who signer, state trace.State) error {
	open, err := waitingFor(s.journal)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	overdue := func(r *request) bool { return !r.Deadline.IsZero() && !now.Before(r.Deadline) }
	var chosen *request
	var d *decision
	switch {
	case given != nil:
		if chosen, err = s.choose(open, given); err == nil && !overdue(chosen) {
			d, err = s.judge(chosen, given, who)
		}
	case state == trace.Paused && !slices.ContainsFunc(open, overdue):
		err = diag.Errorf(errcode.HumanApprovalResumeDecisionRequired, "%s waits for a decision", s.result.RunID).Hintf("add --approve, --reject or --answer TEXT")
	}
	if err != nil {
		for _, r := range open {
			s.result.Requests = append(s.result.Requests, r.Request)
		}
		return err
	}
	for _, r := range open {
		if overdue(r) {
			s.enter(r, &decision{Verdict: expired, At: now})
		} else if r == chosen {
			d.At = now
			s.enter(r, d)
		}
	}
	if s.verdict = expired; d != nil {
		s.verdict = d.Verdict
	}
	return nil
}

func (s *session) choose(open []*request, given *Decision) (*request, error) {
	const hint = "`touba runs --pending` lists the open requests"
	i := slices.IndexFunc(open, func(r *request) bool { return r.ID == given.Request })
	switch {
	case i >= 0:
		return open[i], nil
	case s.journal[decisionKey+given.Request] != nil:
		return nil, diag.Errorf(errcode.HumanApprovalCheckpointAlreadyConsumed, "the request %s has already been decided", given.Request).Hintf(hint)
	case given.Request != "":
		return nil, diag.Errorf(errcode.UnknownApprovalReference, "%s waits for no request %.40q", s.result.RunID, given.Request).Hintf(hint)
	case len(open) == 0:
		return nil, diag.Errorf(errcode.UnknownApprovalReference, "%s waits for no decision", s.result.RunID).Hintf("resume it without one")
	case len(open) > 1:
		return nil, diag.Errorf(errcode.UnknownApprovalReference, "%s waits for %d decisions", s.result.RunID, len(open)).Hintf("name one with --request")
	case !given.MadeAt.IsZero() && s.pausedAt.After(given.MadeAt):
		return nil, diag.Errorf(errcode.HumanApprovalCheckpointAlreadyConsumed, "another resume came first, and %s may now wait for another request than you meant", s.result.RunID).Hintf(hint)
	}
	return open[0], nil
}

// judge checks that a decision fits its request, and that the signer may make it.
func (s *session) judge(r *request, given *Decision, who signer) (*decision, error) {
	d := &decision{Comment: given.Comment, Signer: who.String(), Roles: who.roles(s.manifest)}
	var answer string
	var verdicts []string
	if given.Answer != nil {
		answer, verdicts = *given.Answer, append(verdicts, answered)
	}
	if given.Approve {
		verdicts = append(verdicts, approved)
	}
	if given.Reject {
		verdicts = append(verdicts, rejected)
	}
	invalid := func(problem, hint string) error {
		return diag.Errorf(errcode.InvalidHumanApprovalDecision, "the decision on %s %s", r.ID, problem).Hintf("%s", hint)
	}
	switch {
	case len(verdicts) != 1:
		return nil, invalid("is not exactly one of a yes, a no and an answer", "give one of --approve, --reject and --answer")
	case r.Kind == Question && given.Answer == nil:
		return nil, invalid("is a yes or a no, and the request is a question", "give --answer TEXT, or end the run with `touba cancel`")
	case r.Kind == Approval && given.Answer != nil:
		return nil, invalid("is an answer, and the request is for an approval", "give --approve or --reject")
	case !utf8.ValidString(answer) || !utf8.ValidString(d.Comment):
		return nil, invalid("is not UTF-8", "check the encoding of the terminal or the script")
	case utf8.RuneCountInString(d.Comment) > longestComment || len(answer) > air.MaxValueSize:
		return nil, invalid("is too long", "a comment has at most 4096 characters")
	}
	if handle := cmp.Or(s.secrets.Find(answer), s.secrets.Find(d.Comment)); handle != "" {
		return nil, secretShown(handle)
	}
	err := r.checkRoles(who, s.manifest)
	if d.Verdict = verdicts[0]; err == nil && d.Verdict != rejected {
		err = s.checkDistinct(r, who)
	}
	if err == nil && d.Verdict == answered {
		d.Answer, err = s.readAnswer(r, answer)
	}
	return d, err
}

// readAnswer reads the result of a call of unknown outcome as an input is read, by its type.
func (s *session) readAnswer(r *request, answer string) (any, error) {
	if r.Kind == Question {
		return answer, nil
	}
	types, tool := s.program.TypeIndex(), s.program.Callable(r.Tool)
	data, bad := readTyped(answer, tool.Gives, types)
	var value air.Value
	if bad == nil {
		value, bad = types.Decode(tool.Gives, data)
	}
	if bad != nil {
		return nil, diag.Errorf(errcode.InvalidHumanApprovalDecision, "%s gives %s, and in the answer %v", tool.Ref.Name(), tool.Gives, bad).
			Hintf("give the result that the call had, as in --answer %s", example(tool.Gives, types))
	}
	data = air.Plain(value)
	_, err := s.manifest.CheckOutput(tool.Ref, data)
	return data, err
}

// enter puts a decision in the journal and the trace. Both become durable with the run's new state, in one commit.
func (s *session) enter(r *request, d *decision) {
	s.journal[decisionKey+r.ID] = encode(d)
	s.Remember(decisionKey+r.ID, d)
	payload := trace.Payload{"decision": d.Verdict, "decision_digest": s.digest(d), "subject_ref": d.Signer, "attested_roles": d.Roles}
	switch {
	case r.Kind == Question:
		s.record(r.event("answered", payload))
	case r.Kind == UnknownOutcome:
		s.record(r.event("decided", payload))
	case d.Verdict == approved:
		s.record(r.event("decided", payload))
		s.record(r.event("resumed", trace.Payload{}))
	default:
		s.record(r.event("decided", payload))
		s.record(r.event(d.Verdict, trace.Payload{}))
	}
}
