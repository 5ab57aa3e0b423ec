package interp

import (
	"cmp"
	"math"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// asFloat returns a number as a float, which holds every Int exactly.
func asFloat(v air.Value) (float64, bool) {
	switch v := v.(type) {
	case air.Int:
		return float64(v), true
	case air.Float:
		return float64(v), true
	}
	return 0, false
}

func arithmetic(op air.Op, a, b air.Value) (air.Value, error) {
	x, isNumber := asFloat(a)
	y, bothNumbers := asFloat(b)
	i, isInt := a.(air.Int)
	j, bothInts := b.(air.Int)
	bothNumbers, bothInts = bothNumbers && isNumber, bothInts && isInt
	wholeOnly := op == air.OpQuotient || op == air.OpRemainder

	switch {
	case !bothNumbers || wholeOnly && !bothInts:
		return nil, wrongOperands(string(op), a, b)
	case y == 0 && (wholeOnly || op == air.OpDivide):
		return nil, diag.Errorf(errcode.RuntimeFailure, "the divisor of `%s` is zero", op).Hintf("test it with `if` first")
	case op == air.OpQuotient:
		return i / j, nil
	case op == air.OpRemainder:
		return i % j, nil
	}

	var result float64
	switch op {
	case air.OpAdd:
		result = x + y
	case air.OpSubtract:
		result = x - y
	case air.OpMultiply:
		result = x * y
	default:
		result = x / y
	}
	switch {
	case math.IsInf(result, 0):
		return nil, diag.Errorf(errcode.RuntimeFailure, "the result of `%s` is too large for a Float", op).Hintf("scale the operands down")
	case !bothInts || op == air.OpDivide:
		return air.Float(result), nil
	// A whole result within the range is exact, and rounding never brings one from outside into it.
	case math.Abs(result) > air.MaxInt:
		return nil, diag.Errorf(errcode.RuntimeFailure, "the result of `%s` is outside the range of Int, ±%d", op, int64(air.MaxInt)).
			Hintf("use Float if an approximate result will do")
	}
	return air.Int(result), nil
}

func order(op air.Op, a, b air.Value) (air.Value, error) {
	x, isNumber := asFloat(a)
	y, bothNumbers := asFloat(b)
	sign := cmp.Compare(x, y)
	if a.Type() == air.TypeDate && b.Type() == air.TypeDate {
		sign = cmp.Compare(a.(air.Date), b.(air.Date))
	} else if !isNumber || !bothNumbers {
		return nil, wrongOperands(string(op), a, b)
	}
	switch op {
	case air.OpLess:
		return air.Boolean(sign < 0), nil
	case air.OpLessEqual:
		return air.Boolean(sign <= 0), nil
	case air.OpGreater:
		return air.Boolean(sign > 0), nil
	}
	return air.Boolean(sign >= 0), nil
}
