package interp

import (
	"time"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/trace/event"
)

// longestApprovalMS is 30 days.
const longestApprovalMS = 30 * 24 * 60 * 60 * 1000

func show(at site) valueAction {
	return func(f *frame, v value.Value, _ *mark) (bool, error) {
		text, ok := v.(value.Text)
		if !ok {
			return false, wrongOperands("show", v)
		}
		if f.shown.Add(int64(value.Size(text))) > value.MaxValueSize {
			return false, diag.Errorf(errcode.ValueSizeLimitExceeded, "the run's messages would be larger than the limit of %d MiB", value.MaxValueSize>>20).
				Hintf("have a tool write them to a file")
		}
		message := Message{f.pathTo(at.node), string(text)}
		if err := f.host.Screen(message); err != nil {
			return false, err
		}
		f.record(at, message.Path, event.UserInteractionShown.With(event.Size{Bytes: len(text)}))
		f.say(message)
		return false, nil
	}
}

// say passes messages on, or holds them until the parallel branch has ended.
func (f *frame) say(messages ...Message) {
	if f.held != nil {
		*f.held = append(*f.held, messages...)
		return
	}
	for _, message := range messages {
		f.host.Show(message)
	}
}

func (l *linker) ask(s *air.Stmt, at site) valueAction {
	store := l.store(s.Into)
	return func(f *frame, prompt value.Value, shown *mark) (bool, error) {
		if prompt.Type() != value.TypeText {
			return false, wrongOperands("ask", prompt)
		}
		answer, err := f.host.Ask(Question{Site: at.traced(), Path: f.pathTo(at.node), Subject: prompt})
		if err == nil {
			store(f, result{answer, f.fromPerson(shown, at)})
		}
		return false, err
	}
}

func (l *linker) approve(s *air.Stmt, at site) valueAction {
	timeout, timeoutMark := l.approvalTimeout(s.Approval.TimeoutMS), l.marker(s.Approval.TimeoutMS)
	store := l.store(s.Into)
	branches := map[value.Value]block{}
	var handled []string
	for _, c := range s.Cases {
		branches[value.Text(c.Name)], handled = l.block(c.Body), append(handled, c.Name)
	}
	follow := l.conditional(s, func(f *frame, approval value.Value, _ *mark) (bool, error) {
		decision := decisionOf(approval.(*value.Record))
		if decision == "approved" {
			return false, nil
		}
		// What follows an approval never runs without it, even if edited AIR lets a branch run off its end.
		if gave, err := branches[decision].run(f); gave || err != nil {
			return gave, err
		}
		return false, &Stop{"human_approval_" + string(decision), at.traced()}
	})
	return func(f *frame, context value.Value, shown *mark) (gave bool, err error) {
		q := Question{Site: at.traced(), Path: f.pathTo(at.node), Subject: context, Policy: s.Approval, Handled: handled}
		timed := timeoutMark(f)
		if q.Timeout, err = timeout(f); err != nil {
			return false, err
		}
		approval, err := f.host.Approve(q)
		if err != nil {
			return false, err
		}
		// No person vouches for an expiry, so the timeout keeps its trust.
		decided := result{approval, f.fromPerson(shown, at).and(timed)}
		store(f, decided)
		return follow(f, approval, decided.mark)
	}
}

var decisionField = value.ApprovalDecl().FieldIndex("decision")

func decisionOf(approval *value.Record) value.Text {
	return approval.Fields()[decisionField].(value.Text)
}

func (l *linker) approvalTimeout(e *air.Expr) func(*frame) (time.Duration, error) {
	if e == nil {
		return func(*frame) (time.Duration, error) { return 0, nil }
	}
	evaluate := l.expression(e)
	return func(f *frame) (time.Duration, error) {
		v, err := evaluate(f)
		if err != nil {
			return 0, err
		}
		ms, _ := v.(value.Int)
		if ms < 1 || ms > longestApprovalMS {
			return 0, diag.Errorf(errcode.RuntimeFailure, "the `timeout_ms` of this approval is not from 1 to %d", int64(longestApprovalMS)).
				Hintf("keep it between a millisecond and 30 days")
		}
		return time.Duration(ms) * time.Millisecond, nil
	}
}
