package compiler

import (
	"slices"

	"touba/internal/errcode"
	"touba/internal/opcode"
	"touba/internal/syntax"
	"touba/internal/value"
)

func listOfAny(want string, elements ...value.Type) operandRule {
	return operandRule{want, func(t value.Type) bool {
		element, ok := t.ListElem()
		return ok && slices.Contains(elements, element)
	}}
}

var (
	aList      = operandRule{"a list", isList}
	aSequence  = operandRule{"Text or a list", func(t value.Type) bool { return t == value.TypeText || isList(t) }}
	aSummable  = listOfAny("a list of Int or of Float", value.TypeInt, value.TypeFloat)
	aSortable  = listOfAny("a list of Int, of Float or of Text", value.TypeInt, value.TypeFloat, value.TypeText)
	aTextsList = only(value.ListOf(value.TypeText))
)

// builtin lowers a call of a built-in function. The parser has checked the number of its operands.
func (b *body) builtin(e *syntax.Expr, hint value.Type, in exprContext) typed {
	op := opcode.Op(e.Name.Text)
	// operand lowers one operand, whose type becomes unknown if it breaks the rule.
	operand := func(i int, hint value.Type, rule operandRule) typed {
		if hint != unknown && !rule.accepts(hint) {
			hint = ""
		}
		v := b.expr(e.Args[i], hint, inOperand)
		if !b.checkOperand(e, i, v.t, rule) {
			v.t = unknown
		}
		return v
	}
	switch op {
	case opcode.Text:
		return node(op, value.TypeText, operand(0, "", operandRule{"Text, a Boolean, a number, a Date or a member of an enum", b.printable}))
	case opcode.Date:
		if text := e.Args[0].Ungrouped(); text.Kind == syntax.ExprText {
			return b.date(text, errcode.InvalidExpressionOperandType)
		}
		return node(op, value.TypeDate, operand(0, "", aText))
	case opcode.Some:
		v := b.expr(e.Args[0], elementHint(hint, value.Type.OptionalElem), in)
		return container(op, b.wrap(value.OptionalOf, v.t, e.Span), v)
	case opcode.Sum:
		if hint != unknown {
			hint = value.ListOf(hint)
		}
		v := operand(0, hint, aSummable)
		return node(op, elementHint(v.t, value.Type.ListElem), v)
	case opcode.Sort:
		v := operand(0, hint, aSortable)
		return node(op, v.t, v)
	case opcode.Length:
		return node(op, value.TypeInt, operand(0, "", aSequence))
	case opcode.Join:
		return node(op, value.TypeText, operand(0, value.ListOf(value.TypeText), aTextsList), operand(1, "", aText))
	case opcode.Contains:
		return b.contains(e, operand(0, "", aSequence))
	}
	return b.concat(e, hint, operand)
}

func (b *body) contains(e *syntax.Expr, whole typed) typed {
	want := whole.t
	if element, ok := whole.t.ListElem(); ok {
		want = element
	}
	part := b.expr(e.Args[1], want, inOperand)
	if !fits(part.t, want) {
		b.badOperand(e.Args[1], part.t, "`contains` on "+whole.t.String(), want.String())
	}
	return node(opcode.Contains, value.TypeBoolean, whole, part)
}

// concat lowers `concat`. Either list may take its type from the other, as in `concat([], xs)`, so the one that has a
// type of its own is lowered first.
func (b *body) concat(e *syntax.Expr, hint value.Type, operand func(int, value.Type, operandRule) typed) typed {
	first, second := 0, 1
	if needsHint(e.Args[0]) {
		first, second = 1, 0
	}
	var lists [2]typed
	lists[first] = operand(first, hint, aList)
	if !isList(hint) {
		hint = lists[first].t
	}
	lists[second] = operand(second, hint, aList)
	switch left, right := lists[0].t, lists[1].t; {
	case left == unknown || right == unknown:
		return failed()
	case left != right:
		b.errorf(e.Span, errcode.InvalidExpressionOperandType, "`concat` needs two lists of one type, not %s and %s", left, right).
			Hintf("convert the elements of one, as in `[text(x) for x in items]`")
		return failed()
	}
	return node(opcode.Concat, lists[0].t, lists[0], lists[1])
}

// needsHint reports whether an expression has no type without an expected one, as `[]` has none.
func needsHint(e *syntax.Expr) bool {
	e = e.Ungrouped()
	switch e.Kind {
	case syntax.ExprList:
		return len(e.Args) == 0 || needsHint(e.Args[0])
	case syntax.ExprEach:
		return needsHint(e.Args[1])
	case syntax.ExprBuiltin:
		passesHint := slices.Contains([]opcode.Op{opcode.Some, opcode.Sum, opcode.Sort, opcode.Concat}, opcode.Op(e.Name.Text))
		return passesHint && !slices.ContainsFunc(e.Args, func(arg *syntax.Expr) bool { return !needsHint(arg) })
	}
	return false
}
