package guard

import (
	"context"
	"errors"

	"touba/flow"
	"touba/flow/trajectory"
	"touba/gate/consult"
	"touba/guard/internal/message"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/jsonenc"
	"touba/trace"
	"touba/trace/event"
)

const (
	// mostConsults bounds the answers that get an event each, which keeps one commit below the size at which a recorder would split it.
	mostConsults = 256
)

// errOvertaken says that the policy or the stored family changed under an operation, which then starts again.
var errOvertaken = errors.New("overtaken")

// An operation is one step of a trajectory, with its family locked.
type operation struct {
	*family
	options *Options
	rules   *rules
	// agent is the child that acts, or the root for a child that has no label of its own.
	agent   *trajectory.Trajectory
	child   string
	answers trajectory.Answers
	// about is in every event of the operation, and in that of its refusal.
	about event.Guard
	log   []logged
}

// A refusalEvent returns the event that records the failure of one kind of operation.
type refusalEvent func(diag.Code) event.Data

func refusedAs(kind event.Kind[event.Refusal]) refusalEvent {
	return func(code diag.Code) event.Data { return kind.With(event.Refusal{Code: code}) }
}

func callRefused(code diag.Code) event.Data { return event.CallRefused.With(event.Verdict{Code: code}) }

// logged is an event, with the entry of the journal that holds what a trace must not.
type logged struct {
	trace.Draft
	index int
	shelf string
	entry []byte
}

// record adds an event. Its payload holds names and counts, and never an argument or a result.
func (o *operation) record(data event.Data) {
	o.log = append(o.log, logged{Draft: trace.Draft{Data: data.In(o.about)}})
}

// keep puts a value in the journal, beside the last event.
func (o *operation) keep(shelf string, value any) {
	last := &o.log[len(o.log)-1]
	last.shelf, last.entry = shelf, jsonenc.Must(value)
	// Each entry is masked where it is made. One in which a secret still shows is not kept.
	if shelf != stepShelf && o.rules.holdsSecret(last.entry) {
		last.entry = []byte(`{"secret":true}`)
	}
}

// undo takes back all that the operation has done so far.
func (o *operation) undo() error {
	o.engine, o.log = nil, nil
	if err := o.decode(o.rules); err != nil {
		return err
	}
	if o.agent = o.engine.Trajectory(o.child); o.agent == nil {
		o.agent = o.engine.Root()
	}
	return nil
}

// separate reports whether the acting child has a label of its own.
func (o *operation) separate() bool { return o.child != "" && o.engine.Trajectory(o.child) != nil }

// acting returns the id of the trajectory whose label the step is on, which is "" for the root.
func (o *operation) acting() string {
	if o.separate() {
		return o.child
	}
	return ""
}

// shared reports whether a child may act without a spawn, on the root's label.
func (o *operation) shared() bool { return !o.policy.ContextControl || o.options.Observe }

func (o *operation) describe(label flow.Label) string { return label.Describe(o.policy.Chain) }

// perform runs a step until the engine has no question left. The step either
// takes effect as a whole and is durable, or changes nothing and is logged as
// refused. The family is free for other steps while questions are out.
func perform[T any](ctx context.Context, t *Trajectory, refused refusalEvent, step func(*operation) (T, error)) (result T, err error) {
	if t.root == "" {
		return result, diag.Errorf(errcode.GuardEventInvalid, "the trajectory has no id").Hintf("give each session an id of its own")
	}
	for _, id := range []string{t.root, t.child} {
		if err := message.CheckID("a trajectory's id", id); err != nil {
			return result, err
		}
	}
	for {
		f, r, err := t.guard.hold(t.root)
		if err != nil {
			return result, err
		}
		var consults []consult.Record
		client := r.client.With(func(o *consult.Options) {
			o.Review = t.review
			// A command's start and connections are committed at once, and not with the step, so that a crash cannot hide them.
			o.Trace = t.Note
			o.Log = func(record consult.Record) error {
				consults = append(consults, record)
				return nil
			}
		})
		func() {
			defer t.guard.letGo(f, r)
			result, err = consult.Settle(ctx, client, func(answers trajectory.Answers) (value T, err error) {
				o := &operation{family: f, options: &t.guard.options, rules: r, child: t.child, answers: answers}
				err = t.guard.attempt(o, refused, consults, func() (err error) {
					value, err = step(o)
					return err
				})
				return value, err
			})
		}()
		switch {
		case err == nil:
			return result, nil
		case !errors.Is(err, errOvertaken):
			return *new(T), err
		case ctx.Err() != nil:
			return *new(T), context.Cause(ctx)
		}
	}
}

func (g *Guard) attempt(o *operation, refused refusalEvent, consults []consult.Record, step func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !g.inForce(o.rules) {
		return errOvertaken
	}
	if err := o.load(g.store, o.rules.mask(o.root)); err != nil {
		return err
	}
	if err := o.decode(o.rules); err != nil {
		o.recorder = nil // The next step reads the state again, which a reset may have replaced.
		return err
	}
	// Until the commit, memory may be ahead of the store, and must not outlive a failure.
	clean := false
	defer func() {
		if !clean {
			o.engine = nil
		}
	}()

	refusal := o.run(step)
	if _, open := errors.AsType[trajectory.Questions](refusal); open {
		return refusal
	}
	if refusal != nil {
		if err := o.undo(); err != nil {
			return err
		}
		o.record(refused(codeOf(refusal)))
	}
	if len(o.log) == 0 {
		// With nothing to write, only a read shows that another process has moved on.
		behind, err := o.recorder.HasConflict()
		if behind {
			o.recorder, err = nil, errOvertaken
		}
		clean = err == nil
		return err
	}
	o.preface(consults)
	if err := o.commit(o.log, o.rules); err != nil {
		return err
	}
	clean, o.announced = true, o.rules
	if g.options.Notify != nil {
		for _, l := range o.log {
			g.options.Notify(o.runID, l.Event(l.index))
		}
	}
	return refusal
}

func (o *operation) run(step func() error) error {
	if o.child != "" {
		o.about.ChildID = o.child
	}
	if o.agent = o.engine.Trajectory(o.child); o.agent == nil {
		if !o.shared() {
			return diag.Errorf(errcode.GuardChildUnknown, "the child %q was never started", o.child).Hintf("propose the spawn, take one of its offers, and then start the child")
		}
		o.agent = o.engine.Root()
	}
	return step()
}

// preface puts the policy in force and the parts' answers before the step's events, and masks them all.
func (o *operation) preface(consults []consult.Record) {
	own := o.log
	o.log, o.about = nil, event.Guard{}
	if o.announced != o.rules {
		kind, payload := event.TrajectoryResumed, event.Trajectory{PolicyDigest: o.policy.Digest, Lock: o.rules.project.DescribeLock()}
		if o.saved == nil {
			kind, payload.RootID, payload.Label = event.TrajectoryStarted, new(o.root), o.describe(o.policy.Start)
		}
		o.record(kind.With(payload))
	}
	for i, c := range consults {
		if i == mostConsults {
			o.record(event.PartConsulted.With(event.Consultation{FurtherAnswers: len(consults) - i}))
			o.keep("consult", consults[i:])
			break
		}
		o.record(event.PartConsulted.With(event.Consultation{Answer: &event.Answer{
			Kind: string(c.Question.Kind), Service: c.Question.Name, Via: c.Via, Answered: c.Error == "", DurationMS: c.DurationMS,
		}}))
		o.keep("consult", c)
	}
	o.log = append(o.log, own...)
	for i, l := range o.log {
		if o.rules.holdsSecret(l.Payload()) {
			o.log[i].Draft = l.Masked(o.rules.Vault)
		}
	}
}
