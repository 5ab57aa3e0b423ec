package claude_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
)

type object = map[string]any

// A move is one message of the scripted model, with what it must be told next.
type move struct {
	// tool is called with input, in which OFFER and PATH stand for those in the last message. With no tool, text ends the turn.
	tool  string
	input object
	text  string
	// offer picks the offer by its words.
	offer string
	// with are further calls in the same message.
	with []move
	// first runs before the move is sent.
	first      func()
	has, lacks []string
}

func bash(command string) move { return use("Bash", object{"command": command}) }
func read(path string) move    { return use("Read", object{"file_path": path}) }
func say(text string) move     { return move{text: text} }

func use(tool string, input object) move { return move{tool: tool, input: input} }

func take(words string) move {
	return move{tool: "mcp__appa__execute_remedy_plan", input: object{"offer_id": "OFFER"}, offer: words}
}

func (m move) gives(texts ...string) move { m.has = texts; return m }
func (m move) never(texts ...string) move { m.lacks = texts; return m }
func (m move) after(first func()) move    { m.first = first; return m }

// A model plays the script whose name stands in the conversation's last prompt, as "play:NAME".
type model struct {
	t       *testing.T
	scripts map[string][]move

	mu sync.Mutex
	// played counts each script's moves, and received holds the last request of its conversation.
	played   map[string]int
	received map[string]string
	ids      int
}

var (
	scriptName = regexp.MustCompile(`play:(\w+)`)
	outputPath = regexp.MustCompile(`/[^\s"]+/(?:tool-results|tasks)/[\w-]+\.\w+`)
)

// texts returns the texts of a message's content, with or without those of tools' results.
func texts(content any, results bool) string {
	switch content := content.(type) {
	case string:
		return content + "\n"
	case []any:
		var all strings.Builder
		for _, block := range content {
			block, _ := block.(object)
			all.WriteString(texts(block["text"], results))
			if results {
				all.WriteString(texts(block["content"], results))
			}
		}
		return all.String()
	}
	return ""
}

// takeTurns orders what the test and the model do before it and after it. The
// client's process orders them too, but the race detector cannot see that.
func (m *model) takeTurns() {
	m.mu.Lock()
	defer m.mu.Unlock()
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.takeTurns()
	var request struct {
		Model    string
		Messages []struct {
			Role    string
			Content any
		}
	}
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path != "/v1/messages" || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	var name, last, told string
	var n int
	for _, message := range request.Messages {
		if message.Role == "assistant" {
			n, last = n+1, ""
			continue
		}
		if names := scriptName.FindAllStringSubmatch(texts(message.Content, false), -1); names != nil {
			name, n = names[len(names)-1][1], 0
		}
		last += texts(message.Content, true)
		told += texts(message.Content, true)
	}
	script, next := m.scripts[name], say("done")
	if n > 0 && n <= len(script) {
		m.check(name, n, script[n-1], last)
	}
	if n < len(script) {
		next = script[n]
	}
	m.mu.Lock()
	m.played[name], m.received[name] = max(m.played[name], n+1), string(body)
	m.mu.Unlock()
	if next.first != nil {
		next.first()
	}
	m.send(w, request.Model, next, last, told)
}

func (m *model) check(name string, n int, made move, told string) {
	for _, text := range made.has {
		if !strings.Contains(told, text) {
			m.t.Errorf("%s, move %d, %s %v: the model was not told %q, but:\n%.1500s", name, n, made.tool, made.input, text, told)
		}
	}
	for _, text := range made.lacks {
		if strings.Contains(told, text) {
			m.t.Errorf("%s, move %d, %s %v: the model was told %q:\n%.1500s", name, n, made.tool, made.input, text, told)
		}
	}
}

func (m *model) send(w http.ResponseWriter, model string, next move, last, told string) {
	w.Header().Set("Content-Type", "text/event-stream")
	emit := func(kind string, event object) {
		event["type"] = kind
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, data)
	}
	id := func(prefix string) string {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.ids++
		return fmt.Sprint(prefix, m.ids)
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	emit("message_start", object{"message": object{"id": id("msg_"), "type": "message", "role": "assistant", "model": model, "content": []any{}, "usage": usage}})
	stop := "end_turn"
	for i, part := range append([]move{next}, next.with...) {
		block, delta := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": part.text}
		if part.tool != "" {
			data, _ := json.Marshal(part.input)
			input := string(data)
			if offer := regexp.MustCompile(regexp.QuoteMeta(part.offer) + `.*offer_id: "(\w+)"`).FindStringSubmatch(last); offer != nil {
				input = strings.ReplaceAll(input, "OFFER", offer[1])
			}
			if paths := outputPath.FindAllString(told, -1); paths != nil {
				input = strings.ReplaceAll(input, `"PATH"`, `"`+paths[len(paths)-1]+`"`)
			}
			block, delta = object{"type": "tool_use", "id": id("toolu_"), "name": part.tool, "input": object{}}, object{"type": "input_json_delta", "partial_json": input}
			stop = "tool_use"
		}
		emit("content_block_start", object{"index": i, "content_block": block})
		emit("content_block_delta", object{"index": i, "delta": delta})
		emit("content_block_stop", object{"index": i})
	}
	emit("message_delta", object{"delta": object{"stop_reason": stop}, "usage": usage})
	emit("message_stop", object{})
}
