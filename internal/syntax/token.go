package syntax

import (
	"io"

	"github.com/alecthomas/participle/v2/lexer"
)

// The kinds of token. No word is reserved, so a keyword is a kindLower.
const (
	kindLower lexer.TokenType = iota + 1
	kindUpper
	kindInt
	kindFloat
	kindString
	kindSymbol
	// kindPrefix is what the expression parser makes of a token that is written
	// hard against the next one: a minus sign, or the name of a built-in.
	kindPrefix
	kindTemplateOpen
	kindTemplateText
	kindHoleOpen
	kindHoleClose
	kindTemplateClose

	kindEOL = lexer.EOF
)

// A token is the compact form in which a file's tokens are kept.
type token struct {
	kind       lexer.TokenType
	start, end int32
}

func (t token) span() Span { return Span{int(t.start), int(t.end)} }

func (f *File) spelling(t token) string { return f.text[t.start:t.end] }

func spanOf(t *lexer.Token) Span { return Span{t.Pos.Offset, t.Pos.Offset + len(t.Value)} }

func isWord(kind lexer.TokenType) bool { return kind == kindLower || kind == kindUpper }

// A feed hands participle the tokens of one line at a time, with EOF as the line's end.
// It refills one buffer, since making a lexer for each line would take a fifth of a build's time.
type feed struct {
	lex    *lexer.PeekingLexer
	buffer []lexer.Token
}

func (fd *feed) load(f *File, l *Line) error {
	if len(l.tokens) >= len(fd.buffer) {
		size := 2 * len(l.tokens)
		lex, err := lexer.Upgrade(new(placeholders(size)))
		if err != nil {
			return err
		}
		fd.lex, fd.buffer = lex, lex.Range(0, lexer.RawCursor(size))
	}
	for i, t := range l.tokens {
		fd.buffer[i] = lexer.Token{Type: t.kind, Value: f.spelling(t), Pos: lexer.Position{Offset: int(t.start)}}
	}
	fd.buffer[len(l.tokens)] = lexer.EOFToken(lexer.Position{Offset: l.End})
	fd.lex.LoadCheckpoint(lexer.Checkpoint{})
	return nil
}

// placeholders is a lexer that gives this many empty tokens, to size a feed's buffer.
// It is also all the definition of a lexer that the grammar needs, whose tags name no token but EOF.
type placeholders int

func (n *placeholders) Next() (lexer.Token, error) {
	if *n--; *n < 0 {
		return lexer.EOFToken(lexer.Position{}), nil
	}
	return lexer.Token{}, nil
}

func (*placeholders) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{"EOF": lexer.EOF}
}

func (n *placeholders) Lex(string, io.Reader) (lexer.Lexer, error) { return n, nil }
