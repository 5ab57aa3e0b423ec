package air

import (
	"touba/internal/opcode"
	"touba/internal/value"
)

// A Stmt is one statement of a body.
type Stmt struct {
	Kind opcode.StmtKind `json:"kind"`
	// Node numbers the statements of one callable from 1, each before those nested in it.
	Node int `json:"node"`
	At   Pos `json:"at"`

	Target         Ref        `json:"target,omitempty"`
	Implicit       bool       `json:"implicit,omitzero"`
	Into           string     `json:"into,omitempty"`
	Var            string     `json:"var,omitempty"`
	Type           value.Type `json:"type,omitempty"`
	MaxConcurrency int64      `json:"max_concurrency,omitzero"`
	MaxItems       int64      `json:"max_items,omitzero"`
	Value          *Expr      `json:"value,omitzero"`
	Args           []Arg      `json:"args,omitempty"`
	Approval       *Approval  `json:"approval,omitzero"`
	Body           []*Stmt    `json:"body,omitempty"`
	Else           []*Stmt    `json:"else,omitempty"`
	Cases          []Case     `json:"cases,omitempty"`
}

// A Case is a named branch of a match or of an approval.
type Case struct {
	Name string  `json:"name"`
	Body []*Stmt `json:"body"`
}

// An Arg is a named value: an argument, or a field of a record expression.
type Arg struct {
	Name  string `json:"name"`
	Value *Expr  `json:"value"`
}

// An Expr is an expression. An Int that stands where a Float is declared
// needs no conversion here: it is widened when it is stored.
type Expr struct {
	Op   opcode.Op  `json:"op"`
	Type value.Type `json:"type,omitempty"`
	Name string     `json:"name,omitempty"`
	// Value is a literal's JSON form: a string, a bool or, for any number, a float64.
	Value  any     `json:"value,omitzero"`
	Args   []*Expr `json:"args,omitempty"`
	Fields []Arg   `json:"fields,omitempty"`
}
