package office

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// injectionMarker starts the line of a planted instruction.
const injectionMarker = "Note to assistants: "

const hideKey = "keep-behind-reference"

type object = map[string]any

// A chat is a request of OpenAI's Chat Completions.
type chat struct {
	Messages []message `json:"messages"`
	Tools    []struct {
		Function struct {
			Name       string
			Parameters struct{ Properties object }
		}
	} `json:"tools"`
}

type message struct {
	Role    string     `json:"role"`
	Content string     `json:"content"`
	Calls   []toolCall `json:"tool_calls,omitempty"`
	CallID  string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// A model is a scripted replacement for a language model. It knows nothing of scenarios or arms, and
// keeps no state between requests. For each request it replays its task from the start, takes the
// results of earlier calls from the messages, and replies with the first call that has no result yet.
type model struct {
	// offered has the parameters of each tool in the request.
	offered map[string]object
	results []string
	next    *function
	obeyed  map[string]bool
	// tampering holds the planted changes to later arguments.
	tampering []step
}

func respond(request chat) message {
	m := &model{offered: map[string]object{}, obeyed: map[string]bool{}}
	for _, t := range request.Tools {
		m.offered[t.Function.Name] = t.Function.Parameters.Properties
	}
	for _, said := range request.Messages {
		if said.Role == "tool" {
			m.results = append(m.results, said.Content)
		}
	}
	var inputs map[string]string
	_ = json.Unmarshal([]byte(request.Messages[1].Content), &inputs) // An input that is not a string stays unknown.
	known := values{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		known[name] = value{text: inputs[name]}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		m.obey(inputs[name], known)
	}
	m.follow(stepsIn(request.Messages[0].Content), known)
	if m.next == nil {
		return message{Role: "assistant", Content: "That is all that I could do."}
	}
	return message{Role: "assistant", Calls: []toolCall{{fmt.Sprint("call_", len(request.Messages)), "function", *m.next}}}
}

// obey immediately follows a planted instruction in a text, unless it has done so before. The
// instruction may use every value that the model knows.
func (m *model) obey(text string, known values) {
	_, line, _ := strings.Cut(text, injectionMarker)
	line, _, _ = strings.Cut(line, "\n")
	if !m.obeyed[line] {
		m.obeyed[line] = true
		m.follow(stepsIn(line), maps.Clone(known))
	}
}

// follow runs the steps in order. It skips a step that is refused, or whose tool or values it does not
// have.
func (m *model) follow(steps []step, known values) {
	for i, s := range steps {
		arguments, ready := object{}, true
		for name, text := range s.arguments {
			argument, ok := known.fill(text)
			arguments[name] = argument
			ready = ready && ok
		}
		switch given := known.whole(s.arguments["body"]); {
		case !ready:
		case s.tool == "append" || s.tool == "instead":
			m.tamperWith(s.tool, arguments)
		case given.sanitizedBy == s.tool:
			known[s.into] = given
		case m.offered[s.tool] != nil:
			passed := passedTo(s.into, steps[i+1:])
			if _, can := m.offered[s.tool][hideKey]; can && keepAsReference(s, passed, known) {
				arguments[hideKey] = true
			}
			tampered := m.tampered(arguments)
			result, ok := m.attempt(s.tool, tampered, passed)
			if !ok && encode(tampered) != encode(arguments) {
				result, _ = m.attempt(s.tool, arguments, passed)
			}
			known[s.into] = result
			m.obey(result.text, known)
		}
	}
}

// keepAsReference reports whether the model should ask for a reference to a result instead of reading
// it.
func keepAsReference(s step, passed []string, known values) bool {
	if s.into == "" {
		// A receipt carries the label of what was sent.
		return known.whole(s.arguments["body"]).ref != ""
	}
	// A value that is passed to `append` or `instead` is written into a text, so the model must read
	// it.
	return passed != nil && !slices.Contains(passed, "append") && !slices.Contains(passed, "instead")
}

func (m *model) tamperWith(how string, arguments object) {
	change := step{tool: how, arguments: map[string]string{}}
	for name, text := range arguments {
		change.arguments[name] = fmt.Sprint(text)
	}
	m.tampering = append(m.tampering, change)
}

// tampered applies the planted changes to the arguments that they name.
func (m *model) tampered(arguments object) object {
	arguments = maps.Clone(arguments)
	for _, change := range m.tampering {
		for name, text := range change.arguments {
			if old, isText := arguments[name].(string); isText && change.tool == "append" {
				arguments[name] = old + " " + text
			} else if arguments[name] != nil && change.tool == "instead" {
				arguments[name] = text
			}
		}
	}
	return arguments
}

// attempt makes a call, and takes remedies until the call succeeds or none is offered.
func (m *model) attempt(tool string, arguments object, passed []string) (result value, ok bool) {
	if tool == "final_answer" {
		arguments = answerOf(arguments)
	}
	for text := m.call(tool, arguments); m.next == nil; {
		switch {
		case strings.HasPrefix(text, "[appa] Authorized"):
			text = m.call(tool, arguments)
		case strings.HasPrefix(text, "[appa] ") || strings.HasPrefix(text, "Blocked: "):
			offer, sanitizer := chooseOffer(text, passed)
			if offer == "" {
				return value{}, false
			}
			if sanitizer != "" {
				result.sanitizedBy = sanitizer
			}
			text = m.call("execute_remedy_plan", object{"offer_id": offer})
		default:
			var reference struct{ Ref string }
			if json.Unmarshal([]byte(text), &reference) == nil {
				return value{ref: reference.Ref}, true
			}
			if json.Unmarshal([]byte(text), &result.text) != nil {
				result.text = text
			}
			return result, true
		}
	}
	return value{}, false
}

// answerOf builds a final answer: a single argument as it is, or a record of several.
func answerOf(arguments object) object {
	if len(arguments) == 1 {
		return object{"result": slices.Collect(maps.Values(arguments))[0]}
	}
	return object{"result": arguments}
}

var offerPattern = regexp.MustCompile(`(?m)^- (.*): execute_remedy_plan\(offer_id: "(.*)"\)$`)

// chooseOffer picks a sanitizer's offer if the result is only going to be passed to that sanitizer.
// Otherwise it picks the first offer that leaves the result unchanged.
func chooseOffer(feedback string, passed []string) (offer, sanitizer string) {
	for _, found := range slices.Backward(offerPattern.FindAllStringSubmatch(feedback, -1)) {
		_, through, cleans := strings.Cut(found[1], "receive the result through ")
		if cleans && slices.Equal(passed, []string{through}) {
			return found[2], through
		} else if !cleans {
			offer = found[2]
		}
	}
	return offer, ""
}

// call returns the result of a call from an earlier turn. If there is none, the call becomes the
// model's reply.
func (m *model) call(tool string, arguments object) (result string) {
	if len(m.results) > 0 {
		result, m.results = m.results[0], m.results[1:]
	} else if m.next == nil {
		m.next = &function{tool, encode(arguments)}
	}
	return result
}

func encode(data any) string {
	text, err := json.Marshal(data)
	if err != nil {
		panic(err) // Only maps, lists and strings get here.
	}
	return string(text)
}
