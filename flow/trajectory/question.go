package trajectory

import (
	"touba/internal/errcode"

	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/flow"
	"touba/flow/internal/jsonvalue"
	"touba/internal/diag"
)

// A QuestionKind says which kind of outside part a question is for.
type QuestionKind string

// The kinds, as the consult protocol spells them.
const (
	AskAnnotator QuestionKind = "annotation"
	AskAuthority QuestionKind = "authority"
	AskSanitizer QuestionKind = "sanitizer"
	AskAudience  QuestionKind = "audience"
	AskContext   QuestionKind = "context"
)

// A Question is what the engine needs from one outside part. Its JSON is the
// request of the consult protocol. It never holds a label or the history.
type Question struct {
	Version     int            `json:"version"`
	Kind        QuestionKind   `json:"kind"`
	Name        string         `json:"name"`
	Declaration jsontext.Value `json:"declaration"`
	Artifact    jsontext.Value `json:"artifact"`
}

func newQuestion(kind QuestionKind, name string, declaration, artifact object) Question {
	return Question{1, kind, name, jsonvalue.Encode(declaration), jsonvalue.Encode(artifact)}
}

// An object is a JSON object on its way out.
type object = map[string]any

func (q Question) key() string { return string(jsonvalue.Encode(q)) }

// Questions is the error of an operation that cannot go on without answers. The
// operation changed nothing. Add an answer or a failure for each, and repeat it.
type Questions []Question

func (qs Questions) Error() string { return fmt.Sprintf("%d questions are unanswered", len(qs)) }

// Answers holds the answers to one operation's questions. The engine trusts
// none of them: it checks each against the policy. Nil holds none.
type Answers map[string]answer

type answer struct {
	value []byte
	err   error
}

// Add records the JSON that a part answered, or with err why it gave no answer.
func (a Answers) Add(q Question, value []byte, err error) { a[q.key()] = answer{value, err} }

// An operation is one attempt at an operation. It gathers the questions that the
// attempt meets, so that all can be asked at once.
type operation struct {
	policy    *Policy
	principal string
	answers   Answers
	// known is nil until the attempt learns of any members.
	known *flow.Directory

	unanswered Questions
	err        error
}

// pending returns why the attempt must end with no change, or nil.
func (q *operation) pending() error {
	if q.err == nil && q.unanswered != nil {
		return q.unanswered
	}
	return q.err
}

// lookUp returns a question's answer, or notes that the question is open.
func (q *operation) lookUp(question Question) (answer, bool) {
	key := question.key()
	a, ok := q.answers[key]
	if !ok && !slices.ContainsFunc(q.unanswered, func(other Question) bool { return other.key() == key }) {
		q.unanswered = append(q.unanswered, question)
	}
	return a, ok
}

// ask reads a question's answer, and reports whether there is a valid one.
func (q *operation) ask(question Question, read func([]byte) error) bool {
	a, ok := q.lookUp(question)
	if !ok {
		return false
	}
	err := a.err
	if err == nil {
		if err = read(a.value); err != nil {
			err = fmt.Errorf("its answer is void: %w", err)
		}
	}
	if err != nil && q.err == nil {
		q.err = diag.Errorf(errcode.ConsultNoAnswer, "the %s %q gave no answer: %v", question.Kind.ServiceType(), question.Name, err).
			Hintf("this is no denial; repair it and propose the call again")
	}
	return err == nil
}

// ServiceType names the kind of part that answers.
func (k QuestionKind) ServiceType() string {
	switch k {
	case AskAnnotator:
		return "annotator"
	case AskAudience:
		return "membership source"
	case AskContext:
		return "context provider"
	}
	return string(k)
}

// readAnswer decodes an object that has no null and no unknown key.
func readAnswer(data []byte, into any) error {
	value, err := jsonvalue.Decode(data)
	if err != nil {
		return err
	}
	if containsNull(value) {
		return errors.New("it holds a null")
	}
	// The decoder's error quotes keys, which may be the very data that is held back from the agent.
	if json.Unmarshal(data, into, json.RejectUnknownMembers(true)) != nil {
		return errors.New("it has a key that is not known, or a value of the wrong type")
	}
	return nil
}

func containsNull(value any) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, containsNull)
	case map[string]any:
		for _, field := range v {
			if containsNull(field) {
				return true
			}
		}
	}
	return value == nil
}

// withHint adds the hint, if there is one, to what a part is told of itself.
func withHint(hint string, fields object) object {
	if hint != "" {
		fields["hint"] = hint
	}
	return fields
}

// askAuthority asks an authority about the gaps that a plan gives it.
func (q *operation) askAuthority(r Ruling, call flow.Call) (approved bool, reason string) {
	authority, chain := q.policy.authority(r.Authority), q.policy.Chain
	var requirements []object
	for _, g := range r.Gaps {
		switch {
		case g.Kind == flow.TrustGap:
			requirements = append(requirements, object{"kind": "trust", "required": chain.Name(g.Trust)})
		case g.Kind == flow.ContainsGap && g.Readers.IsPublic():
			requirements = append(requirements, object{"kind": "audience", "required": flow.Public.String()})
		case g.Kind == flow.ContainsGap:
			requirements = append(requirements, object{"kind": "audience", "required": len(g.Readers.Entries())})
		case g.Kind == flow.ExcludedGap:
			requirements = append(requirements, object{"kind": "effect", "excludes": g.Name})
		default:
			requirements = append(requirements, object{"kind": "attention", "mark": g.Name})
		}
	}
	question := newQuestion(AskAuthority, r.Authority, withHint(authority.Hint, object{"permits": permitsJSON(&authority.Permits, chain)}),
		object{"tool": call.Tool, "arguments": call.Arguments, "requirements": requirements})
	var reply struct {
		Ruling string `json:"ruling"`
		Reason string `json:"reason"`
	}
	valid := q.ask(question, func(data []byte) error {
		err := readAnswer(data, &reply)
		if err == nil && reply.Ruling != "approve" && reply.Ruling != "deny" {
			err = errors.New(`"ruling" is neither "approve" nor "deny"`)
		}
		return err
	})
	return valid && reply.Ruling == "approve", reply.Reason
}

// sanitize asks a sanitizer for its product. With input, the body is a call's
// arguments, and the tool's schema goes along.
func (q *operation) sanitize(s *Sanitizer, tool, body string, input *Tool) (product string) {
	declared := withHint(s.Hint, object{"on": "tool_output", "permits": transitionJSON(s.Transition, q.policy.Chain)})
	if input != nil {
		declared["on"] = "tool_input"
		if input.Parameters != nil {
			declared["parameters"] = input.Parameters
		}
	}
	artifact := object{"body": body}
	if tool != "" {
		artifact["tool"] = tool
	}
	q.ask(newQuestion(AskSanitizer, s.Name, declared, artifact), func(data []byte) error {
		var reply struct {
			Body *string `json:"body"`
		}
		if err := readAnswer(data, &reply); err != nil {
			return err
		}
		if reply.Body == nil {
			return errors.New(`it has no "body"`)
		}
		product = *reply.Body
		return nil
	})
	return product
}

// permitsJSON returns the permits as a policy spells them.
func permitsJSON(p *flow.Permits, c flow.Chain) object {
	fields := object{}
	if p.TrustBelow != nil {
		fields["trust_below"] = c.Name(*p.TrustBelow)
	}
	for key, list := range map[string][]string{
		"audience_missing": p.AudienceMissing.Entries(), "effects_containing": p.EffectsContaining, "attention": p.Attention,
	} {
		if len(list) > 0 {
			fields[key] = list
		}
	}
	return fields
}

// transitionJSON returns the transition as a policy writes it.
func transitionJSON(t flow.Transition, c flow.Chain) object {
	if t.ToTrust != nil {
		return object{"trust": object{"from": c.Name(*t.From.Trust), "to": c.Name(*t.ToTrust)}}
	}
	return object{"audience": object{"from": t.From.Contains, "to": t.ToReaders}}
}
