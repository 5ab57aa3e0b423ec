// Package strictjson reads the JSON that people and handlers write. It refuses what two parsers could read differently,
// such as a repeated key or invalid UTF-8, so that a reviewer's tools and touba see the same document. It matches keys
// in their exact case.
//
// [Parse] returns a [Document] that keeps its text. [Document.Validate] checks it against a schema, and
// [Document.Decode] stores it in a Go value. Any later check can call [Document.Errorf] with the path of a value, and
// gets an error that points at its line.
package strictjson

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/internal/diag"
	"touba/internal/files"
)

// A Document is a parsed JSON text. It keeps the text, so that errors can point at its lines.
type Document struct {
	// Root holds nil, bool, float64, string, []any or map[string]any.
	Root any

	file string
	code diag.Code
	data []byte
}

// Parse reads one JSON value. Every error about the document, from here or from its methods, names the file and has the
// given code.
func Parse(file string, data []byte, code diag.Code) (*Document, error) {
	return parseWith(file, data, code)
}

func parseWith(file string, data []byte, code diag.Code, options ...json.Options) (*Document, error) {
	text, _ := files.Text(data) // The decoder points at the first byte that is not text.
	d := &Document{file: file, code: code, data: text}
	if len(bytes.TrimSpace(d.data)) == 0 {
		return nil, diag.Errorf(code, "it is empty, where JSON is expected").In(file).Hintf("an object with no keys is written {}")
	}
	if err := json.Unmarshal(d.data, &d.Root, options...); err != nil {
		return nil, d.explain(err)
	}
	return d, nil
}

// Decode stores the document in a Go value. It ignores keys that the value has no field for, so call [Document.Validate]
// first.
func (d *Document) Decode(into any, options ...json.Options) error {
	if json.Unmarshal(d.data, into, options...) == nil {
		return nil
	}
	// JSON Schema accepts 4000.0 and 4e3 as integers, but the decoder does not. Encoding them again writes them as 4000.
	plain, err := json.Marshal(d.Root)
	if err == nil {
		err = json.Unmarshal(plain, into)
	}
	if err != nil {
		return diag.Errorf(d.code, "%v", err).In(d.file)
	}
	return nil
}

// A Path leads from the root to a value, by keys and by indexes in decimal.
type Path []string

// With returns a longer path.
func (p Path) With(steps ...string) Path {
	return append(p[:len(p):len(p)], steps...)
}

// Index returns the path of an element.
func (p Path) Index(i int) Path { return p.With(strconv.Itoa(i)) }

// Errorf makes an error that points at the member or element at the path, or
// at as much of the path as exists.
func (d *Document) Errorf(path Path, format string, args ...any) *diag.Diagnostic {
	offset, width := d.locate(path)
	problem := d.errorAt(offset, format, args...)
	problem.Width = width
	return problem
}

// locate returns the offset of the key or element at the path, and the key's width.
func (d *Document) locate(path Path) (offset, width int) {
	dec := jsontext.NewDecoder(bytes.NewReader(d.data))
	next := func() int {
		read := int(dec.InputOffset())
		return len(d.data) - len(bytes.TrimLeft(d.data[read:], " \t\r\n,:"))
	}
	offset = next()
steps:
	for _, step := range path {
		open, err := dec.ReadToken()
		kind := open.Kind()
		if err != nil || kind != '{' && kind != '[' {
			break
		}
		for i := 0; ; i++ {
			if k := dec.PeekKind(); k == '}' || k == ']' {
				break steps
			}
			start, name, nameWidth := next(), strconv.Itoa(i), 1
			if kind == '{' {
				key, err := dec.ReadToken()
				if err != nil {
					break steps
				}
				name = key.String()
				nameWidth = utf8.RuneCount(d.data[start:dec.InputOffset()])
			}
			if name == step {
				offset, width = start, nameWidth
				break
			}
			if dec.SkipValue() != nil {
				break steps
			}
		}
	}
	return offset, width
}

func (d *Document) errorAt(offset int, format string, args ...any) *diag.Diagnostic {
	before := d.data[:min(offset, len(d.data))]
	start := bytes.LastIndexByte(before, '\n') + 1
	line, _, _ := bytes.Cut(d.data[start:], []byte("\n"))
	problem := diag.Errorf(d.code, format, args...).At(diag.Place{
		File:   d.file,
		Line:   bytes.Count(before, []byte("\n")) + 1,
		Column: utf8.RuneCount(before[start:]) + 1,
	})
	// The line of a UTF-16 or binary file would print as noise.
	if bytes.IndexByte(line, 0) < 0 {
		problem.Source = string(line)
	}
	return problem
}
