package interp

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/opcode"
	"touba/internal/value"
)

// unary returns the function for an operation with one operand.
func (l *linker) unary(e *air.Expr) func(*frame, value.Value) (value.Value, error) {
	plain := func(apply func(value.Value) (value.Value, error)) func(*frame, value.Value) (value.Value, error) {
		return func(_ *frame, v value.Value) (value.Value, error) { return apply(v) }
	}
	switch e.Op {
	case opcode.Field:
		return plain(field(l.types[e.Type], e.Name))
	case opcode.Some:
		return plain(func(v value.Value) (value.Value, error) { return some(v, e.Type) })
	case opcode.Not:
		return plain(not)
	case opcode.Negate:
		return plain(func(v value.Value) (value.Value, error) { return arithmetic(opcode.Subtract, value.Int(0), v) })
	case opcode.Text:
		return plain(text)
	case opcode.Date:
		return plain(date)
	case opcode.Length:
		return plain(length)
	case opcode.Sum:
		return sum
	case opcode.Sort:
		at := l.at
		return func(f *frame, v value.Value) (value.Value, error) { return sorted(f, v, at) }
	}
	panic("interp: air.Load accepted the unknown operation " + e.Op)
}

// binary returns the function for an operation with two operands.
func binary(op opcode.Op) func(a, b value.Value) (value.Value, error) {
	switch op {
	case opcode.Equal, opcode.NotEqual:
		return func(a, b value.Value) (value.Value, error) {
			return value.Boolean(value.Equal(a, b) == (op == opcode.Equal)), nil
		}
	case opcode.Less, opcode.LessEqual, opcode.Greater, opcode.GreaterEqual:
		return func(a, b value.Value) (value.Value, error) { return order(op, a, b) }
	case opcode.Concat:
		return concat
	case opcode.Join:
		return join
	case opcode.Contains:
		return contains
	}
	return func(a, b value.Value) (value.Value, error) { return arithmetic(op, a, b) }
}

func field(decl *value.TypeDecl, name string) func(value.Value) (value.Value, error) {
	i := decl.FieldIndex(name)
	return func(v value.Value) (value.Value, error) {
		if record, ok := v.(*value.Record); ok && record.Type() == decl.Ref {
			return record.Fields()[i], nil
		}
		return nil, wrongOperands("."+name, v)
	}
}

func some(v value.Value, t value.Type) (value.Value, error) {
	elem, _ := t.OptionalElem()
	v, fits := value.Fit(v, elem)
	if !fits {
		return nil, wrongOperands("some", v)
	}
	return checkBounds(value.NewOptional(t, v))
}

func not(v value.Value) (value.Value, error) {
	if isTrue, ok := v.(value.Boolean); ok {
		return !isTrue, nil
	}
	return nil, wrongOperands("not", v)
}

func text(v value.Value) (value.Value, error) {
	switch v := v.(type) {
	case value.Text:
		return v, nil
	case value.Date:
		return value.Text(v), nil
	case value.Enum:
		return value.Text(v.Member), nil
	case value.Boolean, value.Int, value.Float:
		return value.Text(value.Encode(v)), nil
	}
	return nil, wrongOperands("text", v)
}

func date(v value.Value) (value.Value, error) {
	written, ok := v.(value.Text)
	if !ok {
		return nil, wrongOperands("date", v)
	}
	day, valid := value.ParseDate(string(written))
	if !valid {
		return nil, diag.Errorf(errcode.DateValueInvalid, "the text given to `date` is not a day").
			Hintf("it is %.40q; write a real day of the years 0001 to 9999 as YYYY-MM-DD", string(written))
	}
	return day, nil
}

func length(v value.Value) (value.Value, error) {
	switch v := v.(type) {
	case value.Text:
		return value.Int(utf8.RuneCountInString(string(v))), nil
	case *value.List:
		return value.Int(len(v.Items())), nil
	}
	return nil, wrongOperands("length", v)
}

func contains(whole, part value.Value) (value.Value, error) {
	switch whole := whole.(type) {
	case value.Text:
		if part, ok := part.(value.Text); ok {
			return value.Boolean(containsText(string(whole), string(part))), nil
		}
	case *value.List:
		return value.Boolean(slices.ContainsFunc(whole.Items(), func(item value.Value) bool { return value.Equal(item, part) })), nil
	}
	return nil, wrongOperands("contains", whole, part)
}

// containsText is like strings.Contains, but always takes linear time. For a long
// part, strings.Contains uses a fixed hash, and texts that are built to collide could
// keep it busy for hours. This function uses the Knuth-Morris-Pratt algorithm instead.
func containsText(whole, part string) bool {
	if len(part) <= 256 || len(part) > len(whole) {
		return strings.Contains(whole, part)
	}
	// border[i] is the length of the longest proper prefix of part[:i+1] that is also its suffix.
	border := make([]int32, len(part))
	extend := func(matched int32, c byte) int32 {
		for matched > 0 && part[matched] != c {
			matched = border[matched-1]
		}
		if part[matched] == c {
			matched++
		}
		return matched
	}
	for i := 1; i < len(part); i++ {
		border[i] = extend(border[i-1], part[i])
	}
	var matched int32
	for i := 0; i < len(whole) && int(matched) < len(part); i++ {
		matched = extend(matched, whole[i])
	}
	return int(matched) == len(part)
}

func concat(a, b value.Value) (value.Value, error) {
	first, isList := a.(*value.List)
	second, _ := b.(*value.List)
	if !isList || a.Type() != b.Type() {
		return nil, wrongOperands("concat", a, b)
	}
	// The sum of the two sizes counts the overhead of a list twice.
	if err := checkSize(value.Size(a) + value.Size(b) - value.Size(value.NewList(a.Type(), nil))); err != nil {
		return nil, err
	}
	return value.NewList(a.Type(), slices.Concat(first.Items(), second.Items())), nil
}

func join(a, b value.Value) (value.Value, error) {
	list, _ := a.(*value.List)
	separator, isText := b.(value.Text)
	if !isText || a.Type() != value.ListOf(value.TypeText) {
		return nil, wrongOperands("join", a, b)
	}
	parts, size := make([]string, len(list.Items())), -len(separator)
	for i, item := range list.Items() {
		parts[i] = string(item.(value.Text))
		size += len(parts[i]) + len(separator)
	}
	if err := checkSize(size); err != nil {
		return nil, err
	}
	return value.Text(strings.Join(parts, string(separator))), nil
}

func sum(f *frame, v value.Value) (total value.Value, err error) {
	switch v.Type() {
	case value.ListOf(value.TypeInt):
		total = value.Int(0)
	case value.ListOf(value.TypeFloat):
		total = value.Float(0)
	default:
		return nil, wrongOperands("sum", v)
	}
	items := v.(*value.List).Items()
	err = f.checkCount(len(items), "the length of the list given to `sum`")
	for i := 0; i < len(items) && err == nil; i++ {
		total, err = arithmetic(opcode.Add, total, items[i])
	}
	return total, err
}

func sorted(f *frame, v value.Value, at *site) (value.Value, error) {
	var compare func(a, b value.Value) int
	switch v.Type() {
	case value.ListOf(value.TypeInt):
		compare = func(a, b value.Value) int { return cmp.Compare(a.(value.Int), b.(value.Int)) }
	case value.ListOf(value.TypeFloat):
		compare = func(a, b value.Value) int { return cmp.Compare(a.(value.Float), b.(value.Float)) }
	case value.ListOf(value.TypeText):
		compare = func(a, b value.Value) int { return compareUTF16(string(a.(value.Text)), string(b.(value.Text))) }
	default:
		return nil, wrongOperands("sort", v)
	}
	items := v.(*value.List).Items()
	if err := f.checkCount(len(items), "the length of the list given to `sort`"); err != nil {
		return nil, err
	}
	// A sort cannot be cancelled, but it ends quickly once every comparison returns 0.
	var err error
	items = slices.SortedStableFunc(slices.Values(items), func(a, b value.Value) int {
		if err == nil {
			err = f.checkInterrupt(at)
		}
		if err != nil {
			return 0
		}
		return compare(a, b)
	})
	return value.NewList(v.Type(), items), err
}

// compareUTF16 orders texts by UTF-16 code unit. That is the order of their
// bytes, except that U+E000 to U+FFFF come after all higher code points.
func compareUTF16(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	if i == len(a) || i == len(b) {
		return cmp.Compare(len(a), len(b))
	}
	rank := func(c byte) int {
		if c == 0xee || c == 0xef { // These begin U+E000 to U+FFFF, and nothing else.
			return int(c) + 0x100
		}
		return int(c)
	}
	return cmp.Compare(rank(a[i]), rank(b[i]))
}
