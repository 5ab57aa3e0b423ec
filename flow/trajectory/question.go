package trajectory

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/flow"
	"touba/flow/internal/jsonvalue"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A QuestionKind says which kind of external service a question is for.
type QuestionKind string

// The kinds of question, with their names in the consult protocol.
const (
	AskAnnotator QuestionKind = "annotation"
	AskAuthority QuestionKind = "authority"
	AskSanitizer QuestionKind = "sanitizer"
	AskAudience  QuestionKind = "audience"
	AskContext   QuestionKind = "context"
)

// A Question is a request to one external service. Its JSON is the request of the consult protocol. It
// never contains the trajectory's label or history, so a service does not learn what the agent has
// read.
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

// An object is a JSON object that is about to be encoded.
type object = map[string]any

func (q Question) key() string { return string(jsonvalue.Encode(q)) }

// Questions is the error of an operation that needs answers from external services. The operation has
// changed nothing. Add an answer or a failure for each question to [Answers], and repeat the
// operation.
type Questions []Question

func (qs Questions) Error() string { return fmt.Sprintf("%d questions are unanswered", len(qs)) }

// Answers holds the answers to one operation's questions. The engine does not trust them, and checks
// each one against the policy. A nil map holds no answers.
type Answers map[string]answer

type answer struct {
	value []byte
	err   error
}

// Add records a service's JSON answer. If err is not nil, it records why the service gave none.
func (a Answers) Add(q Question, value []byte, err error) { a[q.key()] = answer{value, err} }

// An operation is one attempt at a method such as [Trajectory.Propose]. It collects every unanswered
// question that comes up, so that the host can ask them all at once.
type operation struct {
	policy    *Policy
	principal string
	answers   Answers
	// known holds the members that this operation has fetched. It is nil until there are any.
	known *flow.Directory

	unanswered Questions
	err        error
}

// pending returns the failure or the unanswered questions that keep the operation from completing, or
// nil. Callers check it before they change any state.
func (op *operation) pending() error {
	if op.err == nil && op.unanswered != nil {
		return op.unanswered
	}
	return op.err
}

// lookUp returns the answer to a question, or records that the question is unanswered.
func (op *operation) lookUp(question Question) (answer, bool) {
	key := question.key()
	a, ok := op.answers[key]
	if !ok && !slices.ContainsFunc(op.unanswered, func(other Question) bool { return other.key() == key }) {
		op.unanswered = append(op.unanswered, question)
	}
	return a, ok
}

// ask passes the answer to a question to read, and reports whether there is a valid answer. A missing
// or invalid answer fails the operation, so a broken service never allows a call.
func (op *operation) ask(question Question, read func([]byte) error) bool {
	a, ok := op.lookUp(question)
	if !ok {
		return false
	}
	err := a.err
	if err == nil {
		err = read(a.value)
		if err != nil {
			err = fmt.Errorf("its answer is invalid: %w", err)
		}
	}
	if err != nil && op.err == nil {
		op.err = diag.Errorf(errcode.ConsultNoAnswer, "the %s %q gave no answer: %v", question.Kind.ServiceType(), question.Name, err).
			Hintf("no decision was made; fix the service and propose the call again")
	}
	return err == nil
}

// ServiceType returns the name that messages use for the service that answers this kind of question.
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

// readAnswer decodes an answer. It refuses nulls and unknown keys, so that a service's mistake is not
// read as a missing restriction.
func readAnswer(data []byte, into any) error {
	value, err := jsonvalue.Decode(data)
	if err != nil {
		return err
	}
	if containsNull(value) {
		return errors.New("it holds a null")
	}
	// The decoder's error is not passed on. It quotes keys, which may be the data that is being kept
	// from the agent.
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

// withHint adds the policy's hint for a service, if there is one, to the declaration in a question.
func withHint(hint string, fields object) object {
	if hint != "" {
		fields["hint"] = hint
	}
	return fields
}

// askAuthority asks an authority to approve the gaps of one ruling.
func (op *operation) askAuthority(r Ruling, call flow.Call) (approved bool, reason string) {
	authority, chain := op.policy.authority(r.Authority), op.policy.Chain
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
	valid := op.ask(question, func(data []byte) error {
		err := readAnswer(data, &reply)
		if err == nil && reply.Ruling != "approve" && reply.Ruling != "deny" {
			err = errors.New(`"ruling" is neither "approve" nor "deny"`)
		}
		return err
	})
	return valid && reply.Ruling == "approve", reply.Reason
}

// sanitize asks a sanitizer to process the body, and returns its output. If input is not nil, the body
// is the arguments of a call to that tool, and the question includes the tool's schema.
func (op *operation) sanitize(s *Sanitizer, tool, body string, input *Tool) (output string) {
	declared := withHint(s.Hint, object{"on": "tool_output", "permits": transitionJSON(s.Transition, op.policy.Chain)})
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
	op.ask(newQuestion(AskSanitizer, s.Name, declared, artifact), func(data []byte) error {
		var reply struct {
			Body *string `json:"body"`
		}
		if err := readAnswer(data, &reply); err != nil {
			return err
		}
		if reply.Body == nil {
			return errors.New(`it has no "body"`)
		}
		output = *reply.Body
		return nil
	})
	return output
}

// permitsJSON returns the permits as a policy writes them.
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
