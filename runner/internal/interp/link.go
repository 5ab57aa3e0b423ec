package interp

import (
	"touba/air"
	"touba/internal/opcode"
	"touba/internal/value"
	"touba/trace/event"
)

// An action runs one statement, and reports whether it was a `give`.
type action func(*frame) (gave bool, err error)

type statement struct {
	at  site
	run action
}

type block []statement

func (b block) run(f *frame) (gave bool, err error) {
	for _, s := range b {
		if gave, err = s.run(f); err != nil {
			return false, f.failed(err, s.at)
		}
		if gave {
			return true, nil
		}
	}
	return false, nil
}

// A linker turns one body into closures. Every binding gets a slot of its own.
type linker struct {
	*Program
	proc *procedure
	// scope maps each visible name to its slot.
	scope map[string]int
	// at is the statement that is being linked.
	at *site
}

func linkBody(p *Program, proc *procedure) {
	l := &linker{p, proc, map[string]int{}, &proc.site}
	for _, param := range proc.Takes {
		l.bind(param.Name)
	}
	// The body's outermost names stay in scope, for a fallback's implicit arguments.
	proc.body = l.statements(proc.Body)
	proc.rescues = map[Family]action{}
	for _, r := range proc.Rescues {
		proc.rescues[Family(r.Family)] = l.rescue(r)
	}
}

func (l *linker) bind(name string) int {
	l.scope[name] = l.proc.slots
	l.proc.slots++
	return l.scope[name]
}

// seeing links something that sees one more name, and returns that name's slot.
func (l *linker) seeing(name string, link func()) int {
	outer, hides := l.scope[name]
	slot := l.bind(name)
	link()
	if hides {
		l.scope[name] = outer
	} else {
		delete(l.scope, name)
	}
	return slot
}

func (l *linker) statements(body []*air.Stmt) block {
	b, around := make(block, len(body)), l.at
	for i, s := range body {
		at := l.siteOf(l.proc.Callable, s.Node, s.At)
		l.at = &at
		b[i] = statement{at, l.statement(s, at)}
	}
	l.at = around
	return b
}

// block links statements whose names end with them.
func (l *linker) block(body []*air.Stmt) block {
	b := l.statements(body)
	for _, s := range body {
		delete(l.scope, s.Into)
	}
	return b
}

// store returns what keeps a statement's value: under its name, if it has one, and as the last value.
func (l *linker) store(name string) func(*frame, result) {
	if name == "" {
		return func(f *frame, r result) { f.last = r }
	}
	slot := l.bind(name)
	return func(f *frame, r result) {
		f.slots[slot], f.last = r.Value, r
		f.setMark(slot, r.mark)
	}
}

// arguments links the values of a call's parameters.
func (l *linker) arguments(callee *procedure, args []air.Arg, implicit bool) func(*frame) (arguments, error) {
	values, markers := make([]evaluator, len(callee.Takes)), make([]marker, len(callee.Takes))
	for i, param := range callee.Takes {
		slot, visible := l.scope[param.Name]
		switch {
		case !implicit:
			values[i], markers[i] = l.expression(args[i].Value), l.marker(args[i].Value)
		case visible:
			values[i] = func(f *frame) (value.Value, error) { return f.slots[slot], nil }
			markers[i] = l.marker(&air.Expr{Op: opcode.Local, Name: param.Name})
		default:
			values[i], markers[i] = func(*frame) (value.Value, error) { return nil, nil }, l.marker()
		}
	}
	return func(f *frame) (args arguments, err error) {
		if l.checked {
			for _, mark := range markers {
				args.marks = append(args.marks, mark(f))
			}
		}
		args.values, err = evaluateAll(f, values)
		return args, err
	}
}

// call links a call statement or a fallback.
func (l *linker) call(callee *procedure, args []air.Arg, implicit bool, at site) func(*frame) (result, error) {
	arguments := l.arguments(callee, args, implicit)
	return func(f *frame) (result, error) {
		if err := f.admit(callee, at, true); err != nil {
			return result{}, err
		}
		values, err := arguments(f)
		if err != nil {
			return result{}, err
		}
		// A function never reaches the host, so the caller's path serves it.
		path := f.path
		if callee.kind != air.KindFunction {
			path = f.pathTo(at.node)
		}
		return f.invoke(callee, values, at, path)
	}
}

// rescue links an `on failure` clause, which has the node number 0.
func (l *linker) rescue(r air.Rescue) action {
	at := l.siteOf(l.proc.Callable, 0, r.At)
	var fallback func(*frame) (result, error)
	if r.Fallback != "" {
		fallback = l.call(l.procedures[r.Fallback], nil, true, at)
	}
	return func(f *frame) (gave bool, err error) {
		f.record(at, f.pathTo(0), event.FallbackSelected.With(event.Fallback{Family: string(r.Family), Target: r.Fallback}))
		if fallback != nil {
			f.last, err = fallback(f)
		} else if err = f.step(at); err == nil {
			err = &Stop{"explicit_stop", at.traced()}
		}
		return true, f.failed(err, at)
	}
}
