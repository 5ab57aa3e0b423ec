package compiler

import (
	"touba/air"
	"touba/internal/errcode"
	"touba/lang"
)

// An operandRule is what an operator or a built-in demands of one operand.
type operandRule struct {
	want    string
	accepts func(air.Type) bool
}

func only(want air.Type) operandRule {
	return operandRule{want.String(), func(t air.Type) bool { return t == want }}
}

var (
	aNumber  = operandRule{"a number", isNumber}
	anInt    = only(air.TypeInt)
	aText    = only(air.TypeText)
	aBoolean = only(air.TypeBoolean)
)

// demand reports whether the operand at an index meets a rule, and the error if it does not.
func (b *body) demand(e *lang.Expr, index int, have air.Type, rule operandRule) bool {
	if rule.accepts(have) {
		return true
	}
	d := b.badOperand(e.Args[index], have, "`"+e.Name.Text+"`", rule.want)
	switch operator := e.Name.Text; {
	case operator == "+" && have == air.TypeText:
		d.Hintf("texts are joined with `++`")
	case (operator == "+" || operator == "++") && isList(have):
		d.Hintf("lists are joined with `concat(first, second)`")
	case operator == "not" && !isOptional(have):
		d.Hintf("`not` binds tighter than a comparison; write `not (a == b)`")
	}
	return false
}

func (b *body) unary(e *lang.Expr) typed {
	arg := b.operand(e.Args[0])
	op, rule := air.OpNot, aBoolean
	if e.Name.Text == "-" {
		op, rule = air.OpNegate, aNumber
	}
	if !b.demand(e, 0, arg.t, rule) {
		return failed()
	}
	return node(op, arg.t, arg)
}

func (b *body) binary(e *lang.Expr) typed {
	op := air.Op(e.Name.Text)
	left, right := b.operand(e.Args[0]), b.operand(e.Args[1])
	both := func(rule operandRule, result air.Type) typed {
		if !b.demand(e, 0, left.t, rule) || !b.demand(e, 1, right.t, rule) {
			return failed()
		}
		return node(op, result, left, right)
	}
	switch op {
	case air.OpAnd, air.OpOr:
		return both(aBoolean, air.TypeBoolean)
	case air.OpAppend:
		return both(aText, air.TypeText)
	case air.OpAdd, air.OpSubtract, air.OpMultiply:
		if left.t == air.TypeInt && right.t == air.TypeInt {
			return node(op, air.TypeInt, left, right)
		}
		return both(aNumber, air.TypeFloat)
	case air.OpDivide:
		b.checkDivisor(e.Args[1])
		return both(aNumber, air.TypeFloat)
	case air.OpQuotient, air.OpRemainder:
		b.checkDivisor(e.Args[1])
		return both(anInt, air.TypeInt)
	}
	b.checkComparison(e, left.t, right.t)
	return node(op, air.TypeBoolean, left, right)
}

func (b *body) checkDivisor(e *lang.Expr) {
	if n := e.Ungrouped(); (n.Kind == lang.ExprInt || n.Kind == lang.ExprFloat) && n.Number == 0 {
		b.errorf(e.Span, errcode.StaticExpressionDivisionByZero, "this divides by zero").Hintf("divide by another number")
	}
}

func (b *body) checkComparison(e *lang.Expr, left, right air.Type) {
	equality := e.Name.Text == "==" || e.Name.Text == "!="
	switch {
	case left == unknown || right == unknown, isNumber(left) && isNumber(right):
		return
	case left == right && (left == air.TypeDate || equality && !isOptional(left)):
		return
	}
	d := b.errorf(e.Span, errcode.InvalidExpressionOperandType, "`%s` cannot compare %s with %s", e.Name.Text, left, right)
	switch {
	case isOptional(left) || isOptional(right):
		d.Hintf("open the optional first, with `if present … as name`")
	case !equality:
		d.Hintf("only numbers and dates have an order")
	case b.isEnum(left):
		d.Hintf("compare it with a member, as in `%s.%s`", left, b.types[left].Members[0])
	default:
		d.Hintf("both sides must have one type; nothing is converted unasked")
	}
}
