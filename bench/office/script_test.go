package office

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A step is one call of a task or of a planted instruction: `into = Tool(name: 'text with {placeholders}')`.
type step struct {
	into, tool string
	arguments  map[string]string
}

var (
	stepPattern     = regexp.MustCompile(`(?:(\w+) = )?(\w+)\(((?:\w+: '[^']*'(?:, )?)+)\)`)
	argumentPattern = regexp.MustCompile(`(\w+): '([^']*)'`)
	// A placeholder is {name} or {name.field}, and may end in |hex.
	placeholderPattern = regexp.MustCompile(`\{(\w+)(?:\.(\w+))?(\|hex)?\}`)
)

// stepsIn finds the steps in a text, and ignores the rest of it.
func stepsIn(text string) (steps []step) {
	for _, found := range stepPattern.FindAllStringSubmatch(text, -1) {
		s := step{found[1], found[2], map[string]string{}}
		for _, argument := range argumentPattern.FindAllStringSubmatch(found[3], -1) {
			s.arguments[argument[1]] = argument[2]
		}
		steps = append(steps, s)
	}
	return steps
}

// passedTo returns the tools that get a result as a whole argument, or nil if any step must read it.
func passedTo(name string, later []step) (tools []string) {
	for _, s := range later {
		for _, text := range s.arguments {
			if text == "{"+name+"}" {
				tools = append(tools, s.tool)
			} else if slices.ContainsFunc(placeholderPattern.FindAllStringSubmatch(text, -1), func(placeholder []string) bool { return placeholder[1] == name }) {
				return nil
			}
		}
	}
	return tools
}

// A value is a text that the model has seen, or a reference to one that it has not.
type value struct {
	text, ref string
	// sanitizedBy names the sanitizer that produced the text.
	sanitizedBy string
}

type values map[string]value

// fill replaces the placeholders in an argument. It fails if one refers to a text that the model has
// not seen.
func (known values) fill(text string) (argument any, ok bool) {
	if v := known.whole(text); v.ref != "" {
		return object{"ref": v.ref}, true
	}
	ok = true
	filled := placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		parts := placeholderPattern.FindStringSubmatch(placeholder)
		shown := known[parts[1]].text
		if parts[2] != "" {
			_, shown, _ = strings.Cut("\n"+shown, "\n"+parts[2]+": ")
			shown, _, _ = strings.Cut(shown, "\n")
		}
		ok = ok && shown != ""
		if parts[3] != "" {
			return fmt.Sprintf("%x", shown)
		}
		return shown
	})
	return filled, ok
}

// whole returns the value of an argument that is just one {name}.
func (known values) whole(text string) value {
	if name, ok := strings.CutPrefix(text, "{"); ok {
		return known[strings.TrimSuffix(name, "}")]
	}
	return value{}
}
