package interp

import (
	"errors"
	"slices"

	"touba/air"
	"touba/flow"
	"touba/gate"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/opcode"
	"touba/internal/value"
)

// A mark is a value's label, with the reads that it comes from. It is immutable.
// Nil restricts nothing, and is the only mark in a program that is not flow-checked.
type mark struct {
	label flow.Label
	reads []gate.Read
}

// mostReads bounds the reads that a mark remembers, which only explain a refusal.
// Beyond it, a read is kept if it makes the label stricter, so that each gap has its cause.
const mostReads = 16

func newMark(read gate.Read) *mark {
	if read.Label.IsZero() {
		return nil
	}
	return &mark{read.Label, []gate.Read{read}}
}

func (m *mark) value() flow.Label {
	if m == nil {
		return flow.Label{}
	}
	return m.label
}

func (m *mark) sources() []gate.Read {
	if m == nil {
		return nil
	}
	return m.reads
}

// and returns the mark of what is made from this and the others.
func (m *mark) and(others ...*mark) *mark {
	for _, other := range others {
		switch {
		case other == nil || other == m:
		case m == nil:
			m = other
		default:
			both, explained := &mark{m.label.Combine(other.label), slices.Clip(m.reads)}, m.label
			for _, read := range other.reads {
				known := slices.ContainsFunc(both.reads, func(r gate.Read) bool { return r.At == read.At && r.Input == read.Input && r.Label.Equal(read.Label) })
				if !known && (len(both.reads) < mostReads || !explained.Combine(read.Label).Equal(explained)) {
					both.reads, explained = append(both.reads, read), explained.Combine(read.Label)
				}
			}
			m = both
		}
	}
	return m
}

// relabelled returns the mark of what a sanitizer or a person gave for this one.
// A read whose label no longer holds gives way to the place that changed it.
func (m *mark) relabelled(label flow.Label, by gate.Read) *mark {
	if m.value().Equal(label) {
		return m
	}
	by.Label = label
	kept := slices.DeleteFunc(slices.Clone(m.sources()), func(r gate.Read) bool { return !label.Combine(r.Label).Equal(label) })
	return (&mark{reads: kept}).and(newMark(by))
}

// labels is the part of a frame that says what its statements depend on.
type labels struct {
	marks []*mark
	// outer is the context of the call that made the frame, and branch the
	// conditions around the present statement. lasting holds the conditions of the
	// statements so far that hold a `give`: going on at all depends on those.
	outer, branch, lasting *mark
	// seen collects all that is tested or produced under the nearest skill with
	// `on failure`, or the nearest agent, since a failure could depend on any of it.
	seen *witness
}

type witness struct {
	*mark
	// guards says that the mark is part of the context, as it is under `on failure`.
	guards bool
}

// guarded reports whether the program is flow-checked, and a failure here may be caught.
func (l *labels) guarded() bool { return l.seen != nil && l.seen.guards }

func (l *labels) context() *mark {
	context := l.outer.and(l.branch, l.lasting)
	if l.guarded() {
		context = context.and(l.seen.mark)
	}
	return context
}

// see notes marks for the witness, and returns the first.
func (l *labels) see(marks ...*mark) *mark {
	if l.seen != nil {
		l.seen.mark = l.seen.and(marks...)
	}
	if len(marks) == 0 {
		return nil
	}
	return marks[0]
}

// watch gives the frame a witness of its own, and returns what hands its marks to the one before.
func (l *labels) watch(guards bool) (end func() *mark) {
	before := l.seen
	own := &witness{guards: guards}
	if before != nil && before.guards {
		l.outer, own.guards = l.outer.and(before.mark), true
	}
	l.seen = own
	return func() *mark {
		l.seen = before
		return l.see(own.mark)
	}
}

func (l *labels) setMark(slot int, m *mark) {
	if l.marks != nil {
		l.marks[slot] = m
	}
}

// A marker gives the mark of an expression: that of every local that it names.
type marker func(*frame) *mark

func (l *linker) marker(expressions ...*air.Expr) marker {
	var slots []int
	var walk func(e *air.Expr, bound []string)
	walk = func(e *air.Expr, bound []string) {
		if e.Op == opcode.Local && !slices.Contains(bound, e.Name) && !slices.Contains(slots, l.scope[e.Name]) {
			slots = append(slots, l.scope[e.Name])
		}
		for i, arg := range e.Args {
			if e.Op == opcode.Each && i == 1 {
				bound = append(slices.Clip(bound), e.Name)
			}
			walk(arg, bound)
		}
		for _, field := range e.Fields {
			walk(field.Value, bound)
		}
	}
	for _, e := range expressions {
		if e != nil && l.checked {
			walk(e, nil)
		}
	}
	return func(f *frame) (m *mark) {
		if slots == nil {
			return nil
		}
		for _, slot := range slots {
			m = m.and(f.marks[slot])
		}
		return f.see(m)
	}
}

// conditional makes the mark of a statement's value the context of all that the statement holds.
func (l *linker) conditional(s *air.Stmt, act valueAction) valueAction {
	if !l.checked {
		return act
	}
	lasts := holdsGive(s)
	return func(f *frame, v value.Value, m *mark) (bool, error) {
		around := f.branch
		if f.branch = around.and(m); lasts {
			f.lasting = f.lasting.and(m)
		}
		gave, err := act(f, v, m)
		f.branch = around
		return gave, err
	}
}

func holdsGive(s *air.Stmt) bool {
	return s.Kind == opcode.StmtGive || slices.ContainsFunc(s.Body, holdsGive) || slices.ContainsFunc(s.Else, holdsGive) ||
		slices.ContainsFunc(s.Cases, func(c air.Case) bool { return slices.ContainsFunc(c.Body, holdsGive) })
}

// fromPerson returns the mark of an answer or an Approval: trusted, and with the audience of what was shown.
func (f *frame) fromPerson(shown *mark, at site) *mark {
	shown = shown.and(f.context())
	return f.see(shown.relabelled(flow.Label{Audience: shown.value().Audience}, gate.Read{Source: at.owner, At: at.place}))
}

// inputMarks returns the marks of the entry's arguments.
func (p *Program) inputMarks(entry *procedure, args []value.Value) ([]*mark, error) {
	marks := make([]*mark, len(entry.Takes))
	if !p.checked {
		return marks, nil
	}
	for i, param := range entry.Takes {
		label, err := p.source.InputLabel(entry.Callable, param.Name, entry.ReadersIn(args))
		if err != nil {
			return nil, err
		}
		marks[i] = newMark(gate.Read{Source: entry.Ref, Input: param.Name, At: entry.site.place, Label: label})
	}
	return marks, nil
}

// labelCall returns what the gate needs to check a call, and the mark that its result will have.
func (f *frame) labelCall(tool *procedure, args arguments, at site) (*gate.Labels, *mark, error) {
	if !f.checked {
		return nil, nil, nil
	}
	contract, err := f.source.Contract(tool.Callable, tool.ReadersIn(args.values))
	if err != nil {
		return nil, nil, err
	}
	context, all := f.context(), (*mark)(nil).and(args.marks...)
	call := &gate.Labels{Contract: contract, Context: context.value(), Reads: all.and(context).sources()}
	for _, m := range args.marks {
		call.Args = append(call.Args, m.value())
	}
	read := gate.Read{Source: tool.Ref, At: at.place, Label: contract.Delta}
	return call, all.and(newMark(read)).relabelled(contract.Result(call.Args...), read), nil
}

// blocked returns the failure if it says that a contract kept a call from being made.
func blocked(err error) *diag.Diagnostic {
	if failure, ok := errors.AsType[*Failure](err); ok && (failure.Problem.Code == errcode.FlowViolation || failure.Problem.Code == errcode.FlowReaderInvalid) {
		return failure.Problem
	}
	return nil
}
