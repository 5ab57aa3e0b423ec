// Package lang turns .tb text into a syntax tree ([Parse]) and back ([Format]).
//
// The language is a tree of lines, and so is its syntax tree. Reading takes three steps.
//
//  1. The scanner cuts the text into logical lines, each with its tokens and the
//     width of its indentation. A logical line goes on while a bracket is open.
//  2. The parser walks down the indentation. Each kind of block has a table of the
//     lines that it may hold (grammar.go), and a line's first word picks its entry.
//  3. participle matches the line against that entry's struct (tree.go), and hands
//     expressions to a Pratt parser (pratt.go).
//
// A line that fails is reported once and skipped together with its block, so the
// lines around it are still read. The package knows nothing of names or types,
// nor of how often a clause may occur: those are the compiler's rules.
package syntax

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
)

// MaxSourceSize bounds one source file, in bytes.
const MaxSourceSize = 8 << 20

// The other limits on one file. They bound every recursion over its tree.
const (
	maxTokens     = 1_000_000
	maxIndents    = 63
	maxDepth      = 256
	maxNameLength = 255
	maxErrors     = 100
)

// A Span is a range of bytes in a file's text, not counting a byte-order mark.
type Span struct{ Start, End int }

// A File is a parsed source file.
type File struct {
	Path string
	// Lines holds the lines that start in the first column.
	Lines []*Line

	text       string
	lineStarts []int32
	comments   []Span
}

// A Line is one logical line, with the block that is indented below it.
type Line struct {
	Span
	// Head is the line's first word, which stands at Number and Column, counted from 1.
	Head           Word
	Number, Column int
	// Form points to one of the structs of tree.go. It is nil if the line could not be read.
	Form  any
	Block []*Line
	// Broken says that this line, or one below it, could not be read.
	Broken bool

	tokens []token
	// width is that of the indentation as written, and depth the number of blocks around the line.
	width, depth int
}

func newFile(path string, source []byte) *File {
	text, _ := files.Text(source) // checkEncoding points at the first byte that is not text.
	f := &File{Path: path, text: string(text), lineStarts: []int32{0}}
	for i := range len(f.text) {
		if f.text[i] == '\n' {
			f.lineStarts = append(f.lineStarts, int32(i+1))
		}
	}
	return f
}

// lineAt returns the number and the start of the physical line that holds an offset.
func (f *File) lineAt(offset int) (number, start int) {
	number, exact := slices.BinarySearch(f.lineStarts, int32(offset))
	if exact {
		number++
	}
	return number, int(f.lineStarts[number-1])
}

// lineEnd returns the end of the physical line that holds an offset, before its LF or CRLF.
func (f *File) lineEnd(offset int) int {
	rest, _, _ := strings.Cut(f.text[offset:], "\n")
	return offset + len(strings.TrimSuffix(rest, "\r"))
}

// Place returns the position at which a span starts.
func (f *File) Place(s Span) diag.Place {
	number, start := f.lineAt(s.Start)
	return diag.Place{File: f.Path, Line: number, Column: utf8.RuneCountInString(f.text[start:s.Start]) + 1}
}

// Locate points d at a span, with its source line, and returns d.
func (f *File) Locate(d *diag.Diagnostic, s Span) *diag.Diagnostic {
	_, start := f.lineAt(s.Start)
	end := f.lineEnd(s.Start)
	d.Source = f.text[start:end]
	d.Width = max(1, utf8.RuneCountInString(f.text[s.Start:min(s.End, end)]))
	return d.At(f.Place(s))
}

// A mistake is a syntax error that has not been placed in its file yet.
type mistake struct {
	Span
	code          diag.Code
	message, hint string
}

func (m *mistake) Error() string { return m.message }

func mistakef(s Span, format string, args ...any) *mistake {
	return &mistake{Span: s, code: errcode.ParseError, message: fmt.Sprintf(format, args...)}
}

func (m *mistake) hintf(format string, args ...any) *mistake {
	m.hint = fmt.Sprintf(format, args...)
	return m
}

func (m *mistake) as(code diag.Code) *mistake {
	m.code = code
	return m
}

func (f *File) diagnose(m *mistake) *diag.Diagnostic {
	return f.Locate(diag.Errorf(m.code, "%s", m.message).Hintf("%s", m.hint), m.Span)
}

func tooDeep(s Span, what string) *mistake {
	return mistakef(s, "%s is nested more than %d levels deep", what, maxDepth).
		as(errcode.SourceComplexityExceeded).
		hintf("split it up: name its parts with `bind`, or move them to declarations of their own")
}
