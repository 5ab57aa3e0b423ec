package interp

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// unary returns what an operation on one operand does.
func (l *linker) unary(e *air.Expr) func(*frame, air.Value) (air.Value, error) {
	plain := func(apply func(air.Value) (air.Value, error)) func(*frame, air.Value) (air.Value, error) {
		return func(_ *frame, v air.Value) (air.Value, error) { return apply(v) }
	}
	switch e.Op {
	case air.OpField:
		return plain(field(l.types[e.Type], e.Name))
	case air.OpSome:
		return plain(func(v air.Value) (air.Value, error) { return some(v, e.Type) })
	case air.OpNot:
		return plain(not)
	case air.OpNegate:
		return plain(func(v air.Value) (air.Value, error) { return arithmetic(air.OpSubtract, air.Int(0), v) })
	case air.OpText:
		return plain(text)
	case air.OpDate:
		return plain(date)
	case air.OpLength:
		return plain(length)
	case air.OpSum:
		return sum
	case air.OpSort:
		at := l.at
		return func(f *frame, v air.Value) (air.Value, error) { return sorted(f, v, at) }
	}
	panic("interp: air.Load let through the operation " + e.Op)
}

// binary returns what an operation on two operands does.
func binary(op air.Op) func(a, b air.Value) (air.Value, error) {
	switch op {
	case air.OpEqual, air.OpNotEqual:
		return func(a, b air.Value) (air.Value, error) {
			return air.Boolean(air.Equal(a, b) == (op == air.OpEqual)), nil
		}
	case air.OpLess, air.OpLessEqual, air.OpGreater, air.OpGreaterEqual:
		return func(a, b air.Value) (air.Value, error) { return order(op, a, b) }
	case air.OpConcat:
		return concat
	case air.OpJoin:
		return join
	case air.OpContains:
		return contains
	}
	return func(a, b air.Value) (air.Value, error) { return arithmetic(op, a, b) }
}

func field(decl *air.TypeDecl, name string) func(air.Value) (air.Value, error) {
	i := decl.FieldIndex(name)
	return func(v air.Value) (air.Value, error) {
		if record, ok := v.(*air.Record); ok && record.Type() == decl.Ref {
			return record.Fields()[i], nil
		}
		return nil, wrongOperands("."+name, v)
	}
}

func some(v air.Value, t air.Type) (air.Value, error) {
	elem, _ := t.OptionalElem()
	v, fits := air.Fit(v, elem)
	if !fits {
		return nil, wrongOperands("some", v)
	}
	return bounded(air.NewOptional(t, v))
}

func not(v air.Value) (air.Value, error) {
	if holds, ok := v.(air.Boolean); ok {
		return !holds, nil
	}
	return nil, wrongOperands("not", v)
}

func text(v air.Value) (air.Value, error) {
	switch v := v.(type) {
	case air.Text:
		return v, nil
	case air.Date:
		return air.Text(v), nil
	case air.Enum:
		return air.Text(v.Member), nil
	case air.Boolean, air.Int, air.Float:
		return air.Text(air.Encode(v)), nil
	}
	return nil, wrongOperands("text", v)
}

func date(v air.Value) (air.Value, error) {
	written, ok := v.(air.Text)
	if !ok {
		return nil, wrongOperands("date", v)
	}
	day, valid := air.ParseDate(string(written))
	if !valid {
		return nil, diag.Errorf(errcode.DateValueInvalid, "the text given to `date` is not a day").
			Hintf("it is %.40q; write a real day of the years 0001 to 9999 as YYYY-MM-DD", string(written))
	}
	return day, nil
}

func length(v air.Value) (air.Value, error) {
	switch v := v.(type) {
	case air.Text:
		return air.Int(utf8.RuneCountInString(string(v))), nil
	case *air.List:
		return air.Int(len(v.Items())), nil
	}
	return nil, wrongOperands("length", v)
}

func contains(whole, part air.Value) (air.Value, error) {
	switch whole := whole.(type) {
	case air.Text:
		if part, ok := part.(air.Text); ok {
			return air.Boolean(containsText(string(whole), string(part))), nil
		}
	case *air.List:
		return air.Boolean(slices.ContainsFunc(whole.Items(), func(item air.Value) bool { return air.Equal(item, part) })), nil
	}
	return nil, wrongOperands("contains", whole, part)
}

// containsText takes linear time. For a long part, strings.Contains relies on a fixed hash, and texts
// that are made to collide would keep it busy for hours. The method is that of Knuth, Morris and Pratt.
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

func concat(a, b air.Value) (air.Value, error) {
	first, isList := a.(*air.List)
	second, _ := b.(*air.List)
	if !isList || a.Type() != b.Type() {
		return nil, wrongOperands("concat", a, b)
	}
	// The two lists together count the container twice.
	if err := checkSize(air.Size(a) + air.Size(b) - air.Size(air.NewList(a.Type(), nil))); err != nil {
		return nil, err
	}
	return air.NewList(a.Type(), slices.Concat(first.Items(), second.Items())), nil
}

func join(a, b air.Value) (air.Value, error) {
	list, _ := a.(*air.List)
	separator, isText := b.(air.Text)
	if !isText || a.Type() != air.ListOf(air.TypeText) {
		return nil, wrongOperands("join", a, b)
	}
	parts, size := make([]string, len(list.Items())), -len(separator)
	for i, item := range list.Items() {
		parts[i] = string(item.(air.Text))
		size += len(parts[i]) + len(separator)
	}
	if err := checkSize(size); err != nil {
		return nil, err
	}
	return air.Text(strings.Join(parts, string(separator))), nil
}

func sum(f *frame, v air.Value) (total air.Value, err error) {
	switch v.Type() {
	case air.ListOf(air.TypeInt):
		total = air.Int(0)
	case air.ListOf(air.TypeFloat):
		total = air.Float(0)
	default:
		return nil, wrongOperands("sum", v)
	}
	items := v.(*air.List).Items()
	err = f.checkCount(len(items), "the length of the list given to `sum`")
	for i := 0; i < len(items) && err == nil; i++ {
		total, err = arithmetic(air.OpAdd, total, items[i])
	}
	return total, err
}

func sorted(f *frame, v air.Value, at *site) (air.Value, error) {
	var compare func(a, b air.Value) int
	switch v.Type() {
	case air.ListOf(air.TypeInt):
		compare = func(a, b air.Value) int { return cmp.Compare(a.(air.Int), b.(air.Int)) }
	case air.ListOf(air.TypeFloat):
		compare = func(a, b air.Value) int { return cmp.Compare(a.(air.Float), b.(air.Float)) }
	case air.ListOf(air.TypeText):
		compare = func(a, b air.Value) int { return compareUTF16(string(a.(air.Text)), string(b.(air.Text))) }
	default:
		return nil, wrongOperands("sort", v)
	}
	items := v.(*air.List).Items()
	if err := f.checkCount(len(items), "the length of the list given to `sort`"); err != nil {
		return nil, err
	}
	// A sort cannot be abandoned, but it ends quickly once all elements compare as equal.
	var err error
	items = slices.SortedStableFunc(slices.Values(items), func(a, b air.Value) int {
		if err == nil {
			err = f.interrupted(at)
		}
		if err != nil {
			return 0
		}
		return compare(a, b)
	})
	return air.NewList(v.Type(), items), err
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
