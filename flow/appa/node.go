package appa

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// A node is a value of a document, or the absence of one. Its readers report a
// value of the wrong type and return the zero value, so one load finds every problem.
type node struct {
	value    any
	path     string
	doc      *document
	problems *diag.List
}

// unsupportedKeys are those of newer revisions of the format, each with what to write in its place.
var unsupportedKeys = map[string]string{
	"forwards":    "remove it, and put the label in `delta`, which counts in the call's own check",
	"except_tags": "list the tags that the authority does serve in `tags`",
	"aliases":     "write each name in full, or use [server_aliases] for a server's",
	"uses":        "write `builtin`",
}

func (n node) present() bool { return n.value != nil }

// name spells the node's key for a message, without the indexes of arrays.
func (n node) name() string {
	steps := slices.DeleteFunc(strings.Split(n.path, separator), func(step string) bool { return strings.Trim(step, "0123456789") == "" })
	return "`" + strings.Join(steps, ".") + "`"
}

func (n node) place() diag.Place { return n.doc.locate(new(diag.Diagnostic), n.path).Place }

func (n node) errorf(code diag.Code, format string, args ...any) *diag.Diagnostic {
	problem := n.doc.locate(diag.Errorf(code, format, args...), n.path)
	*n.problems = append(*n.problems, problem)
	return problem
}

func (n node) warningf(code diag.Code, format string, args ...any) *diag.Diagnostic {
	problem := n.errorf(code, format, args...)
	problem.Severity = diag.Warning
	return problem
}

func (n node) child(step string, value any) node {
	return node{value, n.path + separator + step, n.doc, n.problems}
}

func (n node) get(key string) node {
	fields, _ := n.value.(map[string]any)
	return n.child(key, fields[key])
}

// as reads a value of one type, which example shows.
func as[T any](n node, kind, example string) T {
	value, ok := n.value.(T)
	if !ok && n.present() {
		n.errorf(errcode.PolicyValueInvalid, "%s must be %s", n.name(), kind).Hintf("write it like %s", example)
	}
	return value
}

// keys returns a table's keys, as they are written.
func (n node) keys() []string {
	keys := slices.Sorted(maps.Keys(as[map[string]any](n, "a table", "{ key = value }, or under a [heading]")))
	n.doc.sortKeys(n.path, keys)
	return keys
}

// table checks that a table has no key but these, and returns it.
func (n node) table(known ...string) node {
	for _, key := range n.keys() {
		switch hint, later := unsupportedKeys[key]; {
		case slices.Contains(known, key):
		case later:
			n.get(key).errorf(errcode.PolicyKeyUnsupported, "`%s` belongs to a later revision of the format, and is not supported", key).Hintf("%s", hint)
		case key == "include":
			n.get(key).errorf(errcode.PolicyKeyUnknown, "%s is not a known key", n.get(key).name()).Hintf("move `include` to the top of the file, before any [heading]")
		default:
			n.get(key).errorf(errcode.PolicyKeyUnknown, "%s is not a known key", n.get(key).name()).
				Hintf("the keys here are %s", strings.Join(known, ", ")).Suggest(key, known)
		}
	}
	return n
}

// require returns the value of a key that must be there.
func (n node) require(key, example string) node {
	value := n.get(key)
	if _, isTable := n.value.(map[string]any); isTable && !value.present() {
		n.errorf(errcode.PolicyValueInvalid, "%s has no `%s`", n.name(), key).Hintf("add %s = %s", key, example)
	}
	return value
}

func (n node) items(example string) []node {
	var items []node
	for i, value := range as[[]any](n, "a list", example) {
		items = append(items, n.child(strconv.Itoa(i), value))
	}
	return items
}

// tables returns the entries of an array of tables.
func (n node) tables() []node {
	return n.items("[[" + strings.Trim(n.name(), "`") + "]], with two brackets")
}

func (n node) str() string {
	text := as[string](n, "a text", `"this", in quotes`)
	if n.value == "" {
		n.errorf(errcode.PolicyValueInvalid, "%s is empty", n.name()).Hintf("give it a value, or remove it")
	}
	return text
}

// strOrEmpty is a text that may be empty.
func (n node) strOrEmpty() string { return as[string](n, "a text", `"this", in quotes`) }

// stringList returns a list of names, without repeats. It is nil only if the key is absent.
func (n node) stringList() []string {
	if !n.present() {
		return nil
	}
	texts := []string{}
	for _, item := range n.items(`["one", "two"]`) {
		if text := item.str(); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

func (n node) boolean() bool { return as[bool](n, "true or false", "true, with no quotes") }

// positiveInt reads a positive number.
func (n node) positiveInt(otherwise int) int {
	const most = 1<<31 - 1
	value := as[int64](n, "a whole number", strconv.Itoa(otherwise)+", with no quotes")
	if _, isNumber := n.value.(int64); !isNumber {
		return otherwise
	}
	if value < 1 || value > most {
		n.errorf(errcode.PolicyValueInvalid, "%s must be from 1 to %d", n.name(), most).Hintf("remove it to get %d", otherwise)
	}
	return int(value)
}
