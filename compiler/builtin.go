package compiler

import (
	"slices"

	"touba/air"
	"touba/internal/errcode"
	"touba/lang"
)

func listOfAny(want string, elements ...air.Type) operandRule {
	return operandRule{want, func(t air.Type) bool {
		element, ok := t.ListElem()
		return ok && slices.Contains(elements, element)
	}}
}

var (
	aList      = operandRule{"a list", isList}
	aSequence  = operandRule{"Text or a list", func(t air.Type) bool { return t == air.TypeText || isList(t) }}
	aSummable  = listOfAny("a list of Int or of Float", air.TypeInt, air.TypeFloat)
	aSortable  = listOfAny("a list of Int, of Float or of Text", air.TypeInt, air.TypeFloat, air.TypeText)
	aTextsList = only(air.ListOf(air.TypeText))
)

// builtin lowers a call of a built-in function. The parser has checked the number of its operands.
func (b *body) builtin(e *lang.Expr, hint air.Type, in setting) typed {
	op := air.Op(e.Name.Text)
	// operand lowers one operand, whose type becomes unknown if it breaks the rule.
	operand := func(i int, hint air.Type, rule operandRule) typed {
		if hint != unknown && !rule.accepts(hint) {
			hint = ""
		}
		v := b.expr(e.Args[i], hint, inOperand)
		if !b.demand(e, i, v.t, rule) {
			v.t = unknown
		}
		return v
	}
	switch op {
	case air.OpText:
		return node(op, air.TypeText, operand(0, "", operandRule{"Text, a Boolean, a number, a Date or a member of an enum", b.printable}))
	case air.OpDate:
		if text := e.Args[0].Ungrouped(); text.Kind == lang.ExprText {
			return b.date(text, errcode.InvalidExpressionOperandType)
		}
		return node(op, air.TypeDate, operand(0, "", aText))
	case air.OpSome:
		v := b.expr(e.Args[0], inside(hint, air.Type.OptionalElem), in)
		return container(op, b.wrap(air.OptionalOf, v.t, e.Span), v)
	case air.OpSum:
		if hint != unknown {
			hint = air.ListOf(hint)
		}
		v := operand(0, hint, aSummable)
		return node(op, inside(v.t, air.Type.ListElem), v)
	case air.OpSort:
		v := operand(0, hint, aSortable)
		return node(op, v.t, v)
	case air.OpLength:
		return node(op, air.TypeInt, operand(0, "", aSequence))
	case air.OpJoin:
		return node(op, air.TypeText, operand(0, air.ListOf(air.TypeText), aTextsList), operand(1, "", aText))
	case air.OpContains:
		return b.contains(e, operand(0, "", aSequence))
	}
	return b.concat(e, hint, operand)
}

func (b *body) contains(e *lang.Expr, whole typed) typed {
	want := whole.t
	if element, ok := whole.t.ListElem(); ok {
		want = element
	}
	part := b.expr(e.Args[1], want, inOperand)
	if !fits(part.t, want) {
		b.badOperand(e.Args[1], part.t, "`contains` on "+whole.t.String(), want.String())
	}
	return node(air.OpContains, air.TypeBoolean, whole, part)
}

// concat lets either list take its type from the other, so the one that can stand alone goes first.
func (b *body) concat(e *lang.Expr, hint air.Type, operand func(int, air.Type, operandRule) typed) typed {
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
	return node(air.OpConcat, lists[0].t, lists[0], lists[1])
}

// needsHint reports whether an expression has no type without an expected one, as `[]` has none.
func needsHint(e *lang.Expr) bool {
	switch e = e.Ungrouped(); e.Kind {
	case lang.ExprList:
		return len(e.Args) == 0 || needsHint(e.Args[0])
	case lang.ExprEach:
		return needsHint(e.Args[1])
	case lang.ExprBuiltin:
		passesHint := slices.Contains([]air.Op{air.OpSome, air.OpSum, air.OpSort, air.OpConcat}, air.Op(e.Name.Text))
		return passesHint && !slices.ContainsFunc(e.Args, func(arg *lang.Expr) bool { return !needsHint(arg) })
	}
	return false
}
