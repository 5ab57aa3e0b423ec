package air

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
)

// MaxSize bounds an AIR document, in bytes.
const MaxSize = 64 << 20

// Marshal returns the document. Equal programs give equal bytes.
func (p *Program) Marshal() ([]byte, error) {
	var l layout
	if err := json.MarshalWrite(&l, p, json.Deterministic(true)); err != nil {
		return nil, fmt.Errorf("encode AIR: %w", err)
	}
	return bytes.Join(append(l.chunks, []byte("\n")), nil), nil
}

// multilineArrays lists the members whose arrays get a line for each element.
var multilineArrays = map[string]bool{
	"modules": true, "types": true, "callables": true, "triggers": true, "authorities": true,
	"body": true, "else": true, "cases": true, "on_failure": true,
}

// A layout puts each declaration and each statement of compact JSON on a line of its own, so that
// a diff of the AIR follows a diff of the source. It keeps chunks, since a large buffer is slow to grow.
type layout struct {
	chunks [][]byte
	// multiline has an entry for each open array or object, and indent counts those that are true.
	multiline []bool
	indent    int

	inString, escaped bool
	lastString        []byte
	previous          byte
}

func (l *layout) Write(compact []byte) (int, error) {
	out := make([]byte, 0, len(compact)+len(compact)/8)
	for _, c := range compact {
		if l.inString {
			l.stringByte(c)
			out = append(out, c)
		} else {
			out = l.appendStructure(out, c)
		}
		l.previous = c
	}
	l.chunks = append(l.chunks, out)
	return len(compact), nil
}

func (l *layout) stringByte(c byte) {
	l.inString = l.escaped || c != '"'
	if l.inString {
		l.lastString = append(l.lastString, c)
	}
	l.escaped = !l.escaped && c == '\\'
}

// appendStructure appends a byte that lies outside strings, with the line break that goes with it.
func (l *layout) appendStructure(out []byte, c byte) []byte {
	last := len(l.multiline) - 1
	switch c {
	case '"':
		l.inString, l.lastString = true, l.lastString[:0]
	case '[', '{':
		breaks := last < 0 || c == '[' && l.previous == ':' && multilineArrays[string(l.lastString)]
		l.multiline = append(l.multiline, breaks)
		if breaks {
			l.indent++
			return l.appendBreak(append(out, c))
		}
	case ']', '}':
		if l.multiline[last] {
			l.indent--
			out = l.appendBreak(out)
		}
		l.multiline = l.multiline[:last]
	case ',':
		if l.multiline[last] {
			return l.appendBreak(append(out, c))
		}
	}
	return append(out, c)
}

func (l *layout) appendBreak(out []byte) []byte {
	out = append(out, '\n')
	for range l.indent {
		out = append(out, ' ')
	}
	return out
}
