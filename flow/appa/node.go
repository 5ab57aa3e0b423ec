package appa

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// A node is a value in a document, which may be missing. Its methods record a problem if the value has
// the wrong type, and return the zero value. One load therefore finds every problem.
type node struct {
	value    any
	path     string
	doc      *document
	problems *diag.List
}

// unsupportedKeys holds the keys of later revisions of the format, each with a hint on what to write
// instead.
var unsupportedKeys = map[string]string{
	"forwards":    "remove it, and put the label in `delta`, which counts in the call's own check",
	"except_tags": "list the tags that the authority does serve in `tags`",
	"aliases":     "write each name in full, or use [server_aliases] for a server's",
	"uses":        "write `builtin`",
}

func (n node) present() bool { return n.value != nil }

// name formats the node's path for a message, without array indexes.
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

// as returns the value if it has the type T. Otherwise it reports that the value must be of this kind,
// with the example as a hint.
func as[T any](n node, kind, example string) T {
	value, ok := n.value.(T)
	if !ok && n.present() {
		n.errorf(errcode.PolicyValueInvalid, "%s must be %s", n.name(), kind).Hintf("write it like %s", example)
	}
	return value
}

// keys returns a table's keys in the order of the file.
func (n node) keys() []string {
	keys := slices.Sorted(maps.Keys(as[map[string]any](n, "a table", "{ key = value }, or under a [heading]")))
	n.doc.sortKeys(n.path, keys)
	return keys
}

// table checks that a table has only known keys, and returns it.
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

// require returns the value of a key, and reports an error if it is missing.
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

// str returns a string, and reports an error if it is present but empty.
func (n node) str() string {
	text := as[string](n, "a string", `"this", in quotes`)
	if n.value == "" {
		n.errorf(errcode.PolicyValueInvalid, "%s is empty", n.name()).Hintf("give it a value, or remove it")
	}
	return text
}

// strOrEmpty returns a string that may be empty.
func (n node) strOrEmpty() string { return as[string](n, "a string", `"this", in quotes`) }

// stringList returns a list of strings without duplicates. It returns nil only if the key is missing.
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

// positiveInt returns a positive number, or otherwise if the key is missing.
func (n node) positiveInt(otherwise int) int {
	const limit = 1<<31 - 1
	value := as[int64](n, "a whole number", strconv.Itoa(otherwise)+", with no quotes")
	if _, isNumber := n.value.(int64); !isNumber {
		return otherwise
	}
	if value < 1 || value > limit {
		n.errorf(errcode.PolicyValueInvalid, "%s must be from 1 to %d", n.name(), limit).Hintf("remove it to get %d", otherwise)
	}
	return int(value)
}
