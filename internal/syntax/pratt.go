package syntax

import "github.com/alecthomas/participle/v2/lexer"

// These are the precedences of the binary operators, lowest first. All are left-associative, except that comparisons do
// not chain.
const (
	precedenceOr = iota + 1
	precedenceAnd
	precedenceComparison
	precedenceSum
	precedenceProduct
)

var precedences = map[string]int{
	"or": precedenceOr, "and": precedenceAnd,
	"==": precedenceComparison, "!=": precedenceComparison, "<": precedenceComparison, "<=": precedenceComparison, ">": precedenceComparison, ">=": precedenceComparison,
	"+": precedenceSum, "-": precedenceSum, "++": precedenceSum,
	"*": precedenceProduct, "/": precedenceProduct, "//": precedenceProduct, "%": precedenceProduct,
}

// A builtin is a function that expressions can call.
type builtin struct {
	operands int
	usage    string
	// contextual is set if the name may also name a value. It then means the function only before `(`.
	contextual bool
}

var builtins = map[string]builtin{
	"text":     {operands: 1, usage: "text(value)"},
	"date":     {operands: 1, usage: `date("2024-01-31")`},
	"some":     {operands: 1, usage: "some(value)"},
	"none":     {usage: "none(Text)"},
	"sum":      {operands: 1, usage: "sum(numbers)"},
	"sort":     {operands: 1, usage: "sort(list)"},
	"concat":   {operands: 2, usage: "concat(first, second)"},
	"join":     {operands: 2, usage: `join(texts, ", ")`},
	"length":   {operands: 1, usage: "length(text_or_list)", contextual: true},
	"contains": {operands: 2, usage: "contains(whole, part)", contextual: true},
}

// Parse reads an expression by precedence climbing.
func (e *Expr) Parse(lex *lexer.PeekingLexer) error {
	parsed, err := (&exprParser{lex: lex}).binary(precedenceOr)
	if err == nil {
		*e = *parsed
	}
	return err
}

// An exprParser parses one expression. binary reads an operand, and then loops over the operators of at least a given
// precedence. It reads each right operand by a recursive call with the next higher precedence, so tighter operators end
// up deeper in the tree.
type exprParser struct {
	lex *lexer.PeekingLexer
	// depth bounds the parser's recursion. Expr.height bounds the tree separately, because a chain such as `a + b + c`
	// deepens it without recursion.
	depth int
}

// finish ends e at the last token taken, and refuses it if it is too deep.
func (p *exprParser) finish(e *Expr) (*Expr, error) {
	e.End = previousEnd(p.lex)
	for _, arg := range e.Args {
		e.height = max(e.height, arg.height+1)
	}
	for _, field := range e.Fields {
		e.height = max(e.height, field.Value.height+1)
	}
	if e.height >= maxDepth {
		return nil, tooDeep(e.Span, "this expression")
	}
	return e, nil
}

// operand appends a whole expression to e's arguments.
func (p *exprParser) operand(e *Expr) error {
	arg, err := p.binary(precedenceOr)
	e.Args = append(e.Args, arg)
	return err
}

func (p *exprParser) precedence() int {
	if t := p.lex.Peek(); t.Type == kindSymbol || t.Type == kindLower {
		return precedences[t.Value]
	}
	return 0
}

func (p *exprParser) binary(lowest int) (*Expr, error) {
	left, err := p.unary()
	for err == nil && p.precedence() >= lowest {
		precedence := p.precedence()
		operator := take(p.lex)
		var right *Expr
		right, err = p.binary(precedence + 1)
		if err != nil {
			break
		}
		if precedence == precedenceComparison && p.precedence() == precedenceComparison {
			return nil, errorf(spanOf(p.lex.Peek()), "comparisons do not chain").hintf("write `a < b and b < c`")
		}
		left, err = p.finish(&Expr{Span: left.Span, Kind: ExprOperator, Name: operator, Args: []*Expr{left, right}})
	}
	return left, err
}

func (p *exprParser) unary() (*Expr, error) {
	first := p.lex.Peek()
	p.depth++
	if p.depth > maxDepth {
		return nil, tooDeep(spanOf(first), "this expression")
	}
	defer func() { p.depth-- }()

	switch second := p.second(); {
	case first.Value == "-" && second.Type != kindInt && second.Type != kindFloat:
		first.Type = kindPrefix
	case first.Value == "not" && startsOperand(second):
	default:
		return p.postfix()
	}
	operator := take(p.lex)
	arg, err := p.unary()
	if err != nil {
		return nil, err
	}
	return p.finish(&Expr{Span: operator.Span, Kind: ExprOperator, Name: operator, Args: []*Expr{arg}})
}

// second returns the token after the next.
func (p *exprParser) second() *lexer.Token {
	here := p.lex.MakeCheckpoint()
	defer p.lex.LoadCheckpoint(here)
	p.lex.Next()
	return p.lex.Peek()
}

// startsOperand tells the operator `not` from a value of that name. It leaves
// out the minus sign, since `not` never applies to a number.
func startsOperand(t *lexer.Token) bool {
	return kindLower <= t.Type && t.Type <= kindString || t.Type == kindTemplateOpen || t.Value == "(" || t.Value == "["
}

// postfix reads an atom and any `.field` after it.
func (p *exprParser) postfix() (*Expr, error) {
	e := &Expr{Span: spanOf(p.lex.Peek())}
	err := p.atom(e)
	if err == nil {
		e, err = p.finish(e)
	}
	for err == nil && accept(p.lex, ".") {
		var name Lower
		err = name.Parse(p.lex)
		if err == nil {
			e, err = p.finish(&Expr{Span: e.Span, Kind: ExprField, Name: name.Word, Args: []*Expr{e}})
		}
	}
	return e, err
}

func (p *exprParser) atom(e *Expr) error {
	switch t := p.lex.Peek(); {
	case t.Type == kindInt || t.Type == kindFloat || t.Value == "-":
		return p.number(e)
	case t.Type == kindString:
		var s String
		err := s.Parse(p.lex)
		e.Kind, e.Text = ExprText, s.Text
		return err
	case t.Type == kindTemplateOpen:
		return p.template(e)
	case t.Type == kindUpper:
		e.Kind, e.Name = ExprGlobal, take(p.lex)
		return nil
	case t.Type == kindLower:
		return p.word(e)
	case accept(p.lex, "["):
		return p.list(e)
	case accept(p.lex, "("):
		e.Kind = ExprGroup
		if err := p.operand(e); err != nil {
			return err
		}
		return expect(p.lex, ")")
	}
	return expected(p.lex, aValue)
}

func (p *exprParser) number(e *Expr) error {
	if p.lex.Peek().Type == kindFloat || p.lex.Peek().Value == "-" && p.second().Type == kindFloat {
		e.Kind = ExprFloat
	}
	var n Number
	err := n.Parse(p.lex)
	e.Number = n.Value
	return err
}

func (p *exprParser) template(e *Expr) error {
	e.Kind = ExprTemplate
	p.lex.Next()
	for t := p.lex.Next(); t.Type != kindTemplateClose; t = p.lex.Next() {
		if t.Type == kindTemplateText {
			e.Args = append(e.Args, &Expr{Span: spanOf(t), Kind: ExprText, Text: decodeText(t.Value, true)})
			continue
		}
		if err := p.operand(e); err != nil {
			return err
		}
		if p.lex.Peek().Type != kindInterpolationClose {
			return expected(p.lex, "`}`")
		}
		p.lex.Next()
	}
	return nil
}

// word reads an expression that starts with a lower-case word: a name, a Boolean, a built-in, `record` or `copy`.
func (p *exprParser) word(e *Expr) error {
	first := p.lex.Peek()
	e.Kind, e.Name = ExprLocal, take(p.lex)
	next := p.lex.Peek()
	b, isBuiltin := builtins[first.Value]
	switch {
	case first.Value == "true" || first.Value == "false":
		e.Kind = ExprBoolean
	case isBuiltin && accept(p.lex, "("):
		first.Type = kindPrefix
		return p.call(e, b)
	case isBuiltin && !b.contextual:
		return unreadableName(e.Name, b.usage)
	case first.Value == "record" && next.Type == kindUpper:
		e.Kind, e.Name = ExprRecord, take(p.lex)
		return p.fields(e)
	case first.Value == "copy":
		if !startsOperand(next) {
			return unreadableName(e.Name, "copy original { field as value }")
		}
		e.Kind = ExprCopy
		if err := p.operand(e); err != nil {
			return err
		}
		return p.fields(e)
	}
	return nil
}

func unreadableName(name Word, usage string) error {
	return errorf(name.Span, "`%s` is a keyword where a value starts, so a value of that name cannot be read", name.Text).
		hintf("write `%s`, or give the value another name", usage)
}

func (p *exprParser) call(e *Expr, b builtin) error {
	if e.Name.Text == "none" {
		e.Kind, e.Type = ExprNone, &Type{}
		if err := e.Type.Parse(p.lex); err != nil {
			return err
		}
		return expect(p.lex, ")")
	}
	e.Kind = ExprBuiltin
	if !accept(p.lex, ")") {
		if err := p.operand(e); err != nil {
			return err
		}
		if err := p.moreOperands(e, ")"); err != nil {
			return err
		}
	}
	if len(e.Args) != b.operands {
		count := "one value"
		if b.operands == 2 {
			count = "two values"
		}
		return errorf(Span{e.Start, previousEnd(p.lex)}, "`%s` takes %s, not %d", e.Name.Text, count, len(e.Args)).hintf("write `%s`", b.usage)
	}
	return nil
}

func (p *exprParser) moreOperands(e *Expr, closer string) error {
	for accept(p.lex, ",") {
		if err := p.operand(e); err != nil {
			return err
		}
	}
	if !accept(p.lex, closer) {
		return expected(p.lex, "`,` or `"+closer+"`")
	}
	return nil
}

// list reads a list or a comprehension, after its `[`.
func (p *exprParser) list(e *Expr) error {
	e.Kind = ExprList
	if accept(p.lex, "]") {
		return nil
	}
	if err := p.operand(e); err != nil {
		return err
	}
	if !accept(p.lex, "for") {
		return p.moreOperands(e, "]")
	}
	name, err := p.nameBefore("in", e)
	if err != nil {
		return err
	}
	e.Kind, e.Name = ExprEach, name.Word
	// The element is written first, but the tree has the source first.
	e.Args[0], e.Args[1] = e.Args[1], e.Args[0]
	if accept(p.lex, "if") {
		if err := p.operand(e); err != nil {
			return err
		}
	}
	return expect(p.lex, "]")
}

// nameBefore reads a name, a keyword and an expression, which it appends to e's arguments.
func (p *exprParser) nameBefore(keyword string, e *Expr) (name Lower, err error) {
	if err = name.Parse(p.lex); err != nil {
		return name, err
	}
	if err = expect(p.lex, keyword); err != nil {
		return name, err
	}
	return name, p.operand(e)
}

func (p *exprParser) fields(e *Expr) error {
	if err := expect(p.lex, "{"); err != nil {
		return err
	}
	if e.Kind == ExprRecord && accept(p.lex, "}") {
		return nil
	}
	var values Expr
	for {
		name, err := p.nameBefore("as", &values)
		if err != nil {
			return err
		}
		e.Fields = append(e.Fields, With{name, values.Args[len(e.Fields)]})
		if !accept(p.lex, ",") {
			return p.moreOperands(e, "}")
		}
	}
}
