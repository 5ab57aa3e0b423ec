// Package selector matches the arguments of a call against the patterns of a contract.
package selector

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"touba/flow"
)

// A Selector chooses calls by their top-level arguments. The zero value chooses all.
type Selector struct{ tests []argumentTest }

type argumentTest struct {
	argument     string
	alternatives []pattern
	// trimmed is the same test without the blanks around its patterns, and nil if there are none.
	trimmed *argumentTest
}

// A pattern is the literal pieces between its stars.
type pattern []string

// Parse reads what stands between the brackets of a contract's name:
// `space:legal,title:Draft*|Memo*`.
func Parse(text string) (Selector, error) {
	var s Selector
	for more := true; more; {
		argument, rest, found := strings.Cut(text, ":")
		if !found || argument == "" || strings.ContainsAny(argument, ",()\\*|") || strings.TrimSpace(argument) != argument {
			return Selector{}, fmt.Errorf("%q does not start with `argument:`", text)
		}
		if slices.ContainsFunc(s.tests, func(t argumentTest) bool { return t.argument == argument }) {
			return Selector{}, fmt.Errorf("the argument %q appears twice", argument)
		}
		test := argumentTest{argument: argument}
		var err error
		if test.alternatives, text, more, err = parsePatterns(rest); err != nil {
			return Selector{}, err
		}
		test.trimmed = test.withoutSpaces()
		s.tests = append(s.tests, test)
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

// parsePatterns reads up to the first bare comma, and says whether there was one.
func parsePatterns(text string) (alternatives []pattern, rest string, more bool, err error) {
	var current pattern
	var piece strings.Builder
	for i := 0; ; i++ {
		switch {
		case i == len(text) || text[i] == ',' || text[i] == '|':
			alternatives, current = append(alternatives, append(current, piece.String())), nil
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
			return nil, "", false, errors.New("a backslash stands only before `*`, `)`, `,`, `|` or another backslash")
		}
	}
}

// Arguments returns the names of the arguments that the selector tests.
func (s Selector) Arguments() []string {
	names := make([]string, len(s.tests))
	for i, test := range s.tests {
		names[i] = test.argument
	}
	return names
}

// Covers reports whether s chooses every call that other does. It may miss a
// case where only several alternatives together cover one.
func (s Selector) Covers(other Selector) bool {
	for _, test := range s.tests {
		i := slices.IndexFunc(other.tests, func(t argumentTest) bool { return t.argument == test.argument })
		if i < 0 {
			return false
		}
		for _, narrow := range other.tests[i].alternatives {
			// No piece holds this byte, which is not UTF-8, so only a star can match it.
			if !test.accepts(strings.Join(narrow, "\xff"), false) {
				return false
			}
		}
	}
	return true
}

// A Fit says how much of a call a selector chooses. A selector's fit is the least of its tests' fits.
type Fit int

const (
	None Fit = iota
	// Incomparable is for a value that no pattern can be compared with.
	Incomparable
	// Some is for a list of which only some elements match, and for a path of which only some readings do.
	Some
	All
)

// Fit tests the arguments as they are written, or with their paths cleaned.
// With Incomparable it also returns the name of the argument at fault.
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
	// Null and the empty list hold nothing, so they count as an absent argument.
	if !isList && value != nil {
		items = []any{value}
	}
	var matched, missed bool
	note := func(accepted bool) { matched, missed = matched || accepted, missed || !accepted }
	for _, item := range items {
		text, isText := item.(string)
		if !isText {
			return Incomparable
		}
		path := call.Paths[text]
		if path.Unknown {
			matched, missed = true, true
		}
		if !path.Certain {
			note(t.accepts(text, cleaned))
		}
		for _, target := range path.Targets {
			note(t.acceptsTarget(target))
		}
		// A blank at the edge of a pattern may be a slip, which must not disable a strict contract.
		if loose := t.trimmed; loose != nil && (loose.accepts(text, cleaned) || slices.ContainsFunc(path.Targets, loose.acceptsTarget)) {
			matched = true
		}
	}
	switch {
	case !matched:
		return None
	case missed:
		return Some
	}
	return All
}

// acceptsTarget keeps the absolute path from a pattern with no slash, such as
// `*draft*`, which could otherwise match the name of a folder far above the file.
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

// matches takes the earliest place for each piece, so it never backtracks.
func (p pattern) matches(text string) bool {
	rest, ok := strings.CutPrefix(text, p[0])
	if !ok || len(p) == 1 {
		return ok && rest == ""
	}
	for _, piece := range p[1 : len(p)-1] {
		if _, rest, ok = strings.Cut(rest, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}

// hasDotPrefix reports whether the pattern spells a path with a leading "./".
func (p pattern) hasDotPrefix() bool {
	return strings.HasPrefix(p[0], "./") || slices.ContainsFunc(p, func(piece string) bool { return strings.Contains(piece, " ./") })
}
