// Package selector matches a call's arguments against the patterns in a contract's name, such as
// `path:/hr/*` in `mcp/files/read(path:/hr/*)`.
//
// A selector has one test for each argument that it names. A test is a list of alternative patterns,
// in which `*` matches any text. An argument can be a list, or a path that resolves in several ways,
// so the result is a [Fit] and not a boolean. Package trajectory uses the fit to choose the strictest
// contract that applies.
package selector

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"touba/flow"
)

// A Selector matches calls by their top-level arguments. The zero value matches every call.
type Selector struct {
	tests []argumentTest
	// arguments holds the name of each test's argument, so that matching a call does not allocate.
	arguments []string
}

type argumentTest struct {
	argument     string
	alternatives []pattern
	// trimmed is the same test without the spaces around its patterns. It is nil if there are no such
	// spaces.
	trimmed *argumentTest
	// composed is the same test with its patterns in Unicode's composed form (NFC). It is nil if they
	// are in that form already.
	composed *argumentTest
}

// A pattern holds the literal pieces between its `*` wildcards.
type pattern []string

// Parse parses the text between the parentheses of a contract's name, such as
// `space:legal,title:Draft*|Memo*`.
func Parse(text string) (Selector, error) {
	var s Selector
	for more := true; more; {
		argument, rest, found := strings.Cut(text, ":")
		if !found || argument == "" || strings.ContainsAny(argument, ",()\\*|") || strings.TrimSpace(argument) != argument {
			return Selector{}, fmt.Errorf("%q does not start with `argument:`", text)
		}
		if slices.Contains(s.arguments, argument) {
			return Selector{}, fmt.Errorf("the argument %q appears twice", argument)
		}
		test := argumentTest{argument: argument}
		var err error
		test.alternatives, text, more, err = parsePatterns(rest)
		if err != nil {
			return Selector{}, err
		}
		test.trimmed = test.withoutSpaces()
		test.composed = test.withComposedPatterns()
		s.tests = append(s.tests, test)
		s.arguments = append(s.arguments, argument)
	}
	return s, nil
}

func (t argumentTest) withoutSpaces() *argumentTest {
	trimmed := &argumentTest{argument: t.argument}
	for _, p := range t.alternatives {
		p = slices.Clone(p)
		p[0] = strings.TrimLeft(p[0], " \t")
		p[len(p)-1] = strings.TrimRight(p[len(p)-1], " \t")
		trimmed.alternatives = append(trimmed.alternatives, p)
	}
	if slices.EqualFunc(trimmed.alternatives, t.alternatives, slices.Equal) {
		return nil
	}
	return trimmed
}

// parsePatterns parses the alternatives up to the first unescaped comma. It returns the text after
// that comma, and whether there was one.
func parsePatterns(text string) (alternatives []pattern, rest string, more bool, err error) {
	var current pattern
	var piece strings.Builder
	for i := 0; ; i++ {
		switch {
		case i == len(text) || text[i] == ',' || text[i] == '|':
			alternatives = append(alternatives, append(current, piece.String()))
			current = nil
			piece.Reset()
			if i < len(text) && text[i] == '|' {
				continue
			}
			if len(alternatives) > 1 && slices.ContainsFunc(alternatives, func(p pattern) bool { return len(p) == 1 && p[0] == "" }) {
				return nil, "", false, errors.New("an alternative beside `|` is empty")
			}
			return alternatives, text[min(i+1, len(text)):], i < len(text), nil
		case text[i] == '*':
			current = append(current, piece.String())
			piece.Reset()
		case text[i] == ')':
			return nil, "", false, errors.New("a `)` in a pattern is written `\\)`")
		case text[i] != '\\':
			piece.WriteByte(text[i])
		case i+1 < len(text) && strings.IndexByte(`*),\|`, text[i+1]) >= 0:
			i++
			piece.WriteByte(text[i])
		default:
			return nil, "", false, errors.New("a backslash is allowed only before `*`, `)`, `,`, `|` or another backslash")
		}
	}
}

// Arguments returns the names of the arguments that the selector tests. The caller must not change the
// list.
func (s Selector) Arguments() []string { return s.arguments }

// Covers reports whether s matches every call that other matches. It returns false if a pattern of
// other is covered only by several alternatives together.
func (s Selector) Covers(other Selector) bool {
	for _, test := range s.tests {
		i := slices.Index(other.arguments, test.argument)
		if i < 0 {
			return false
		}
		for _, narrow := range other.tests[i].alternatives {
			// The byte 0xff is not valid UTF-8 and so is in no literal piece. Only a wildcard can
			// match it.
			if !test.accepts(strings.Join(narrow, "\xff"), false) {
				return false
			}
		}
	}
	return true
}

// A Fit says how much of a call a selector matches. A selector's fit is the lowest fit of its tests.
type Fit int

const (
	// None means that nothing matches.
	None Fit = iota
	// Incomparable means that the argument is neither a string nor a list of strings.
	Incomparable
	// Some means that only some elements of a list, or only some targets of a path, match.
	Some
	// All means that the whole argument matches.
	All
)

// Fit tests the call's arguments. If cleaned is true, it cleans the paths in them first. It also
// returns the name of the argument with the lowest fit.
func (s Selector) Fit(call *flow.Call, cleaned bool) (least Fit, argument string) {
	least = All
	for _, test := range s.tests {
		if f := test.Fit(call, cleaned); f < least {
			least, argument = f, test.argument
		}
	}
	return least, argument
}

func (t argumentTest) Fit(call *flow.Call, cleaned bool) Fit {
	value := call.Arguments.Fields()[t.argument]
	items, isList := value.([]any)
	// Null and the empty list count as a missing argument.
	if !isList && value != nil {
		items = []any{value}
	}
	var found outcomes
	for _, item := range items {
		text, isText := item.(string)
		if !isText {
			return Incomparable
		}
		path := call.Paths[text]
		t.compare(text, path, cleaned, &found)
		// Unicode can write "é" as one character or as two, and a tool may treat both alike. So the
		// composed forms are compared too, and if the results differ, the stricter contract applies.
		if t.composed != nil || !isComposed(text, path) {
			composed := t
			if t.composed != nil {
				composed = *t.composed
			}
			composed.compare(norm.NFC.String(text), composePath(path), cleaned, &found)
		}
	}
	switch {
	case !found.matched:
		return None
	case found.missed:
		return Some
	}
	return All
}

// outcomes records whether any way to read an argument matched, and whether any did not.
type outcomes struct{ matched, missed bool }

func (o *outcomes) note(accepted bool) {
	o.matched = o.matched || accepted
	o.missed = o.missed || !accepted
}

// compare tests one string, and each file that it may name.
func (t argumentTest) compare(text string, path flow.Path, cleaned bool, found *outcomes) {
	if path.Unknown {
		found.matched, found.missed = true, true
	}
	if !path.Certain {
		found.note(t.accepts(text, cleaned))
	}
	for _, target := range path.Targets {
		found.note(t.acceptsTarget(target))
	}
	// A space at the edge of a pattern may be a typing mistake, which must not disable a strict
	// contract.
	if loose := t.trimmed; loose != nil && (loose.accepts(text, cleaned) || slices.ContainsFunc(path.Targets, loose.acceptsTarget)) {
		found.matched = true
	}
}

// acceptsTarget tests the names of a resolved path. It tests the absolute path only against patterns
// that contain a slash. A pattern such as `*draft*` could otherwise match the name of a folder far
// above the file.
func (t argumentTest) acceptsTarget(target flow.Target) bool {
	return slices.ContainsFunc(t.alternatives, func(p pattern) bool {
		hasSlash := slices.ContainsFunc(p, func(piece string) bool { return strings.Contains(piece, "/") })
		return slices.ContainsFunc(target.Names, p.matches) || hasSlash && slices.ContainsFunc(target.Absolute, p.matches)
	})
}

func (t argumentTest) accepts(text string, cleaned bool) bool {
	for _, p := range t.alternatives {
		tested := text
		if cleaned && MayBeUnclean(text) {
			tested = cleanArgument(t.argument, text, p.hasDotPrefix())
		}
		if p.matches(tested) {
			return true
		}
	}
	return false
}

// matches finds each piece at its earliest position. It never backtracks, so no pattern can make it
// slow.
func (p pattern) matches(text string) bool {
	rest, ok := strings.CutPrefix(text, p[0])
	if !ok || len(p) == 1 {
		return ok && rest == ""
	}
	for _, piece := range p[1 : len(p)-1] {
		_, rest, ok = strings.Cut(rest, piece)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}

// hasDotPrefix reports whether the pattern has a path that starts with "./".
func (p pattern) hasDotPrefix() bool {
	return strings.HasPrefix(p[0], "./") || slices.ContainsFunc(p, func(piece string) bool { return strings.Contains(piece, " ./") })
}
