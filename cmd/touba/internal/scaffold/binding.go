package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"touba/air"
	"touba/manifest"
)

// EmptyManifest grants nothing.
const EmptyManifest = "{\n  \"manifest_version\": \"touba-manifest-v1\"\n}\n"

// A Draft is the binding of one tool: the grants that it requires, with every list of paths and hosts empty.
type Draft struct {
	Tool    *air.Callable
	Handler manifest.Handler
}

// Lists returns the keys of the sandbox that the operator has to fill in, since only they know the paths and hosts.
func (d Draft) Lists() (keys []string) {
	for _, list := range []struct {
		key    string
		grants []air.Capability
	}{
		{"read_paths", []air.Capability{air.FilesystemRead, air.MemoryRead}},
		{"write_paths", []air.Capability{air.FilesystemWrite, air.MemoryWrite}},
		{"hosts", []air.Capability{air.Network, air.ExternalAPI}},
		{"local_sockets", []air.Capability{air.NetworkLocal}},
	} {
		if slices.ContainsFunc(list.grants, d.requires) {
			keys = append(keys, list.key)
		}
	}
	return keys
}

// NeedsReview reports whether the draft already gives the handler a secret or the right to start processes.
// A program must not grant itself those, so such a binding loads only after a person has edited it.
func (d Draft) NeedsReview() bool { return len(d.Tool.Secrets) > 0 || d.requires(air.Process) }

func (d Draft) requires(c air.Capability) bool { return slices.Contains(d.Tool.Requires, c) }

// lines returns the binding as a member of an object, with a tab for each level. All its names are ASCII, which Go quotes as JSON does.
func (d Draft) lines() string {
	handler := fmt.Sprintf(`"kind": "process", "command": %q`, d.Handler.Command)
	if len(d.Handler.Args) > 0 {
		handler += `, "args": ` + list(d.Handler.Args, "%q")
	}
	if d.Handler.Kind == manifest.KindMCP {
		handler = fmt.Sprintf(`"kind": "mcp", "server": %q, "tool": %q`, d.Handler.Server, d.Handler.Tool)
	}
	members := []string{`"handler": {` + handler + "}", `"grants": ` + list(d.Tool.Requires, "%q")}
	if len(d.Tool.Secrets) > 0 {
		members = append(members, `"secrets": `+list(d.Tool.Secrets, "%q"))
	}
	// The operator has already written what the server may have.
	if d.Handler.Kind == manifest.KindMCP {
		return fmt.Sprintf("%q: {\n\t%s\n}", d.Tool.Ref, strings.Join(members, ",\n\t"))
	}
	var memories []string
	for _, m := range d.Tool.Memories {
		memories = append(memories, fmt.Sprintf(`{"ref": %q, "access": %q}`, m.Ref, m.Access))
	}
	if len(memories) > 0 {
		members = append(members, `"memories": `+list(memories, "%s"))
	}
	if keys := d.Lists(); len(keys) > 0 {
		members = append(members, `"sandbox": {`+quoted(keys, ": [], ")+": []}")
	}
	if d.NeedsReview() {
		// This member goes first, so that removing its line leaves valid JSON.
		members = slices.Insert(members, 0, `"effect_contract": null`)
	}
	return fmt.Sprintf("%q: {\n\t%s\n}", d.Tool.Ref, strings.Join(members, ",\n\t"))
}

func list[T any](items []T, format string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprintf(format, item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// AddBindings returns a valid manifest with the drafts after its last binding,
// in its own indentation and line ends. Every byte that it had stays.
func AddBindings(document []byte, drafts []Draft) ([]byte, error) {
	if len(drafts) == 0 {
		return document, nil
	}
	var members []string
	for _, d := range drafts {
		members = append(members, d.lines())
	}
	text := strings.Join(members, ",\n")

	root, err := scanObject(document, bytes.IndexByte(document, '{'))
	if err != nil {
		return nil, err
	}
	target, depth := root, 1
	if start, found := root.values["bindings"]; found {
		target, err = scanObject(document, start)
		if err != nil {
			return nil, err
		}
		depth = 2
	} else {
		text = "\"bindings\": {" + strings.ReplaceAll("\n"+text, "\n", "\n\t") + "\n}"
	}

	text = strings.ReplaceAll("\n"+text, "\n", "\n"+strings.Repeat("\t", depth))
	if len(target.values) > 0 {
		text = "," + text
	} else if document[target.end] == '}' {
		text += "\n\t"
	}
	newline := "\n"
	if bytes.Contains(document, []byte("\r\n")) {
		newline = "\r\n"
	}
	text = strings.NewReplacer("\t", root.indent, "\n", newline).Replace(text)
	return slices.Concat(document[:target.end], []byte(text), document[target.end:]), nil
}

// An object is where the parts of a JSON object lie in a document.
type object struct {
	// values holds the offset of each member's value.
	values map[string]int
	// end follows the last member, or the opening brace if there is none.
	end int
	// indent is the white space before the first key, if that begins a line.
	indent string
}

func scanObject(document []byte, start int) (*object, error) {
	if start < 0 || document[start] != '{' {
		return nil, errors.New("an object is expected")
	}
	o := &object{values: map[string]int{}, end: start + 1, indent: "  "}
	blanks := document[o.end : len(document)-len(bytes.TrimLeft(document[o.end:], " \t\r\n"))]
	if i := bytes.LastIndexByte(blanks, '\n'); i >= 0 {
		o.indent = string(blanks[i+1:])
	}
	dec := jsontext.NewDecoder(bytes.NewReader(document[start:]))
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	for dec.PeekKind() != '}' {
		key, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		name := key.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, err
		}
		o.end = start + int(dec.InputOffset())
		o.values[name] = o.end - len(value)
	}
	return o, nil
}
