package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// notOpened is the result of a turn whose first write failed, so that nothing of it ran.
func (s *session) notOpened(failure error) *Result {
	if !s.recorder.Stored() {
		return new(Result).fail(failure)
	}
	r := s.result.fail(failure)
	r.Resumable = true
	return r
}

// interrupted is the result of a turn in which a write to the store failed. The store
// still has the run as going on. A plain failure would invite the user to start it
// again and so repeat its effects, which is why the result names them and the way to resume.
func (s *session) interrupted(failure error) *Result {
	r, problem := &s.result, *diag.From(failure, errcode.InternalError)
	unknown := s.journal.UnknownOutcomes()
	paths := slices.Sorted(maps.Keys(unknown))

	var uncertain, done []string
	for _, path := range paths {
		call := unknown[path]
		uncertain = append(uncertain, call.Tool.Name())
		known := "has no known outcome"
		if call.Finished && call.Problem == nil {
			known = "succeeded, and its result could not be stored"
		} else if call.Finished {
			known = fmt.Sprintf("ended with %s, which could not be stored", call.Problem.Code)
		}
		problem.Notef(diag.Place{}, "the call to %s at %s %s", call.Tool.Name(), call.Site.Source, known)
	}
	for _, tool := range s.journal.ToolsWithSideEffects() {
		done = append(done, tool.Name())
	}
	if len(uncertain) > 0 {
		problem.Message += "; " + listNames(uncertain) + " may have taken effect"
	}
	if len(done) > 0 {
		problem.Message += "; the run has already called " + listNames(done)
	}

	problem.Notef(diag.Place{}, "to mend the store, %s", problem.Hint)
	r.Interrupted, r.Resumable = true, s.journal.Origin.Inputs != nil
	if r.Resumable {
		problem.Hintf("do not start the run again, which would repeat its calls: mend the store, then `touba resume %s`, or end it with `touba cancel`", r.RunID)
	} else {
		problem.Hintf("this run has no journal, so it cannot be resumed: before you start it again, look at the systems that its tools write to")
	}

	earlier := slices.DeleteFunc(r.Problems, func(d *Diagnostic) bool { return d.Code == problem.Code })
	r.fail(&problem)
	r.Problems, r.Requests, r.Detail = append(r.Problems, earlier...), nil, ""
	s.mask(r)
	return r
}

func listNames(names []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}
