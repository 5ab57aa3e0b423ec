package interp

import (
	"slices"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/opcode"
	"touba/internal/value"
)

func (l *linker) statement(s *air.Stmt, at site) action {
	switch s.Kind {
	case opcode.StmtCall:
		call, store := l.call(l.procedures[s.Target], s.Args, s.Implicit, at), l.store(s.Into)
		return func(f *frame) (bool, error) {
			value, err := call(f)
			if err == nil {
				store(f, value)
			}
			return false, err
		}
	case opcode.StmtWhile:
		return l.while(s, at)
	}

	// Every other statement takes a step, then computes its value, then acts on it.
	value := func(*frame) (value.Value, error) { return nil, nil }
	if s.Value != nil {
		value = l.expression(s.Value)
	}
	marker := l.marker(s.Value)
	act := l.actOnValue(s, at)
	return func(f *frame) (bool, error) {
		if err := f.step(at); err != nil {
			return false, err
		}
		m := marker(f)
		v, err := value(f)
		if err != nil {
			return false, err
		}
		return act(f, v, m)
	}
}

// A valueAction is the rest of a statement, after its value and its mark are known.
type valueAction func(*frame, value.Value, *mark) (gave bool, err error)

func (l *linker) actOnValue(s *air.Stmt, at site) valueAction {
	switch s.Kind {
	case opcode.StmtBind:
		store := l.store(s.Into)
		return func(f *frame, v value.Value, m *mark) (bool, error) {
			v, fits := value.Fit(v, s.Type)
			if !fits {
				return false, mismatch("`"+s.Into+"`", s.Type, v)
			}
			store(f, result{v, m})
			return false, nil
		}
	case opcode.StmtGive:
		return func(f *frame, v value.Value, m *mark) (bool, error) {
			f.last = result{v, m.and(f.branch)}
			return true, nil
		}
	case opcode.StmtStop:
		return func(*frame, value.Value, *mark) (bool, error) { return false, &Stop{"explicit_stop", at.traced()} }
	case opcode.StmtShow:
		return show(at)
	case opcode.StmtAsk:
		return l.ask(s, at)
	case opcode.StmtApprove:
		return l.approve(s, at)
	case opcode.StmtIf:
		return l.conditional(s, l.choice(s))
	case opcode.StmtIfPresent:
		return l.conditional(s, l.ifPresent(s, at))
	case opcode.StmtMatch:
		return l.conditional(s, l.match(s, at))
	case opcode.StmtFor:
		return l.conditional(s, l.forEach(s, at))
	case opcode.StmtParallel:
		return l.conditional(s, l.parallel(s, at))
	}
	panic("interp: air.Load let through the statement " + s.Kind)
}

func (l *linker) choice(s *air.Stmt) valueAction {
	then, otherwise := l.block(s.Body), l.block(s.Else)
	return func(f *frame, v value.Value, _ *mark) (bool, error) {
		holds, ok := v.(value.Boolean)
		switch {
		case !ok:
			return false, wrongOperands("if", v)
		case bool(holds):
			return then.run(f)
		}
		return otherwise.run(f)
	}
}

func (l *linker) ifPresent(s *air.Stmt, at site) valueAction {
	var then block
	slot := l.seeing(s.Var, func() { then = l.block(s.Body) })
	otherwise := l.block(s.Else)
	return func(f *frame, v value.Value, m *mark) (bool, error) {
		optional, ok := v.(*value.Optional)
		switch {
		case !ok:
			return false, wrongOperands("if present", v)
		case optional.Value() == nil:
			return otherwise.run(f)
		}
		if err := f.step(at); err != nil {
			return false, err
		}
		f.slots[slot] = optional.Value()
		f.setMark(slot, m)
		return then.run(f)
	}
}

func (l *linker) match(s *air.Stmt, at site) valueAction {
	bodies := make([]block, len(s.Cases))
	for i, c := range s.Cases {
		bodies[i] = l.block(c.Body)
	}
	return func(f *frame, v value.Value, _ *mark) (bool, error) {
		subject, _ := v.(value.Enum)
		chosen := slices.IndexFunc(s.Cases, func(c air.Case) bool { return c.Name == subject.Member })
		if chosen < 0 {
			return false, diag.Errorf(errcode.RuntimeFailure, "this match has no case for its %s", v.Type()).Hintf(editedHint)
		}
		// Each case that is tested costs a step, and the last is taken untested.
		for range min(chosen+1, len(s.Cases)-1) {
			if err := f.step(at); err != nil {
				return false, err
			}
		}
		return bodies[chosen].run(f)
	}
}

// pass runs a loop's body for the nth time, counting from 0.
func (f *frame) pass(n int, body block) (gave bool, err error) {
	if err := f.checkCount(n+1, "this loop"); err != nil {
		return false, err
	}
	f.passes = append(f.passes, n)
	gave, err = body.run(f)
	f.passes = f.passes[:len(f.passes)-1]
	return gave, err
}

func (l *linker) forEach(s *air.Stmt, at site) valueAction {
	var body block
	slot := l.seeing(s.Var, func() { body = l.block(s.Body) })
	return func(f *frame, v value.Value, m *mark) (bool, error) {
		list, ok := v.(*value.List)
		if !ok {
			return false, wrongOperands("for", v)
		}
		f.setMark(slot, m)
		for n, item := range list.Items() {
			f.slots[slot] = item
			if gave, err := f.pass(n, body); gave || err != nil {
				return gave, err
			}
			if err := f.step(at); err != nil {
				return false, err
			}
		}
		return false, nil
	}
}

func (l *linker) while(s *air.Stmt, at site) action {
	condition, marker, body := l.condition(s.Value, "while"), l.marker(s.Value), l.block(s.Body)
	loop := l.conditional(s, func(f *frame, _ value.Value, _ *mark) (bool, error) {
		for n := 0; ; n++ {
			if err := f.step(at); err != nil {
				return false, err
			}
			if holds, err := condition(f); err != nil || !holds {
				return false, err
			}
			if gave, err := f.pass(n, body); gave || err != nil {
				return gave, err
			}
		}
	})
	return func(f *frame) (bool, error) { return loop(f, nil, marker(f)) }
}
