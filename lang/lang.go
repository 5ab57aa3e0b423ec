// Package lang checks and formats the text of one .tb file.
//
// Neither function knows about names or types, so neither needs the rest of the program.
// Package compiler checks those. The parser and its syntax tree are in internal/syntax,
// because only the compiler needs them.
package lang

import (
	"touba/internal/diag"
	"touba/internal/syntax"
)

// Check returns the syntax errors of a source file, in the order of their positions.
// The path appears in messages and is not opened.
func Check(path string, source []byte) diag.List {
	_, problems := syntax.Parse(path, source)
	return problems
}

// Format returns the source in the standard layout. It changes only white space: every token
// and comment keeps its order, and every line stays in its block. It repairs wrong indentation and
// spacing where only one reading is possible. With any other syntax error it returns no text.
func Format(path string, source []byte) ([]byte, diag.List) {
	return syntax.Format(path, source)
}
