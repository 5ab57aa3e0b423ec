// Package replay tests a flow policy, for `touba replay`. A test is a text file of tool calls, each with the
// decision that it should get. trace.go parses such a file. run.go proposes each call to a fresh trajectory,
// takes the expected offer, and compares the decisions. No tool and no model runs.
package replay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/internal/files"
	"touba/internal/lazy"
)

const maxTraceSize = 64 << 20

// A Trace is one file: the calls of one fresh trajectory.
type Trace struct {
	Path  string
	Steps []Step
}

// A Step is one call, and the decision that it should get.
type Step struct {
	Line int
	Tool string
	// Arguments is a JSON object.
	Arguments []byte
	Want      Expectation
}

// An Expectation is a kind of decision. Name, unless empty, is that of the authority or the sanitizer.
type Expectation struct{ Kind, Name string }

func (e Expectation) String() string { return strings.TrimSpace(e.Kind + " " + e.Name) }

const namePattern = `[A-Za-z_][A-Za-z0-9_.:-]*`

var (
	openingLine  = lazy.Regexp(`^([^\s{]+)\s*\{(.*)$`)
	argumentLine = lazy.Regexp(`^(` + namePattern + `)\s*:\s*(.*)$`)
	expectLine   = lazy.Regexp(`^expect (?:(allow|deny|withhold)|(authority|sanitizer)(?: (` + namePattern + `))?)$`)
)

const expectations = "`expect allow`, `deny`, `withhold`, `authority [NAME]` or `sanitizer [NAME]`"

// Read finds and parses the traces at some paths, which are relative to dir. For a folder it reads every *.appa
// file below it. Each problem is one line, `path:line: detail`.
func Read(dir string, paths []string) (traces []Trace, problems []error) {
	for _, path := range paths {
		found, err := find(dir, path, nil)
		if err == nil && found == nil {
			err = fmt.Errorf("%s: no trace was found; the name of a trace ends in .appa", path)
		}
		if err != nil {
			problems = append(problems, err)
		}
		for _, name := range found {
			data, err := files.Read(resolve(dir, name), maxTraceSize)
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: cannot read it: %w", name, files.Cause(err)))
			} else if trace, err := Parse(name, string(data)); err != nil {
				problems = append(problems, err)
			} else {
				traces = append(traces, trace)
			}
		}
	}
	return traces, problems
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) || dir == "" {
		return path
	}
	return dir + "/" + path
}

// find lists the traces at a path. It follows links, so that no test is silently skipped. above holds the
// enclosing folders, which reveals a cycle.
func find(dir, path string, above []fs.FileInfo) (found []string, err error) {
	info, err := os.Stat(resolve(dir, path))
	wanted := above == nil || filepath.Ext(path) == ".appa"
	switch {
	case err != nil && wanted:
		return nil, fmt.Errorf("%s: cannot read it: %w", path, files.Cause(err))
	case err == nil && !info.IsDir() && wanted:
		return []string{path}, nil
	case err != nil || !info.IsDir() || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
		return nil, nil //nolint:nilerr // A broken link without the suffix .appa is not a trace.
	}
	entries, err := os.ReadDir(resolve(dir, path))
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read it: %w", path, files.Cause(err))
	}
	for _, entry := range entries {
		below, err := find(dir, strings.TrimSuffix(path, "/")+"/"+entry.Name(), append(slices.Clip(above), info))
		if err != nil {
			return nil, err
		}
		found = append(found, below...)
	}
	return found, nil
}

// A parser reads a trace line by line.
type parser struct {
	steps []Step
	// next parses the kind of line that must come next. step is the step that is not yet complete.
	next func(line string) error
	step *Step
	keys []string
	line int
}

// Parse reads one trace, up to its first error.
func Parse(path, text string) (Trace, error) {
	data, err := files.Text([]byte(text))
	if err != nil {
		return Trace{}, fmt.Errorf("%s:1: %w; save it as UTF-8", path, err)
	}
	p := new(parser)
	p.next = p.opening
	// A lone carriage return ends a line too. Otherwise one comment could hide all the steps of a file.
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
		p.line++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := p.next(line); err != nil {
			return Trace{}, fmt.Errorf("%s:%d: %w", path, p.line, err)
		}
	}
	switch {
	case p.step != nil:
		return Trace{}, fmt.Errorf("%s:%d: the file ends within this step; a step ends with `}` and then %s", path, p.step.Line, expectations)
	case p.steps == nil:
		return Trace{}, fmt.Errorf("%s:1: the trace has no step, so it would test nothing", path)
	}
	return Trace{path, p.steps}, nil
}

func (p *parser) opening(line string) error {
	match := openingLine().FindStringSubmatch(line)
	if match == nil {
		return errors.New("a step starts with a tool and `{`, like `mcp/wiki/get_page {`")
	}
	if err := appa.CheckID(match[1]); err != nil {
		return err
	}
	p.step, p.keys, p.next = &Step{Line: p.line, Tool: match[1], Arguments: []byte("{")}, nil, p.argument
	switch strings.TrimSpace(match[2]) {
	case "":
		return nil
	case "}":
		return p.argument("}")
	}
	return errors.New("nothing follows `{` on its line; each argument has a line of its own")
}

func (p *parser) argument(line string) error {
	if line == "}" {
		p.step.Arguments, p.next = append(p.step.Arguments, '}'), p.expectation
		return nil
	}
	match := argumentLine().FindStringSubmatch(line)
	switch {
	case match == nil:
		return errors.New("an argument is `key: value`, and `}` on a line of its own ends them")
	case slices.Contains(p.keys, match[1]):
		return fmt.Errorf("the argument %s is given twice", match[1])
	case !jsontext.Value(match[2]).IsValid():
		return fmt.Errorf("the value of %s is not one JSON value; put a text in straight double quotes, with no comma or comment after it", match[1])
	case p.keys != nil:
		p.step.Arguments = append(p.step.Arguments, ',')
	}
	p.keys, p.step.Arguments = append(p.keys, match[1]), fmt.Appendf(p.step.Arguments, "%q:%s", match[1], match[2])
	return nil
}

func (p *parser) expectation(line string) error {
	match := expectLine().FindStringSubmatch(strings.Join(strings.Fields(line), " "))
	if match == nil {
		return errors.New("a call is followed by " + expectations)
	}
	p.step.Want = Expectation{match[1] + match[2], match[3]}
	p.steps, p.step, p.next = append(p.steps, *p.step), nil, p.opening
	return nil
}

// matches reports whether a plan is one that the step expects to take.
func (e Expectation) matches(plan trajectory.Plan) bool {
	named := func(name string) bool { return name != "" && (e.Name == "" || e.Name == name) }
	switch e.Kind {
	case "allow":
		return plan.IsAcceptance()
	case "authority":
		return slices.ContainsFunc(plan.Rulings, func(r trajectory.Ruling) bool { return named(r.Authority) })
	case "sanitizer":
		return named(plan.InputSanitizer) || named(plan.OutputSanitizer)
	case "withhold":
		return plan.Withhold
	}
	return false
}
