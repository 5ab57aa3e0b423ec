package claude

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"touba/internal/jsonenc"
)

// field returns a text at the top of the response, or "".
func (u *use) field(key string) string {
	text, _ := member(u.Response, key).(string)
	return text
}

func member(value any, key string) any {
	object, _ := value.(map[string]any)
	return object[key]
}

// text returns the body of a result, as a sanitizer gets it.
func (u *use) text() string {
	content := u.Response
	switch {
	case u.Tool == "Bash":
		return strings.TrimSuffix(u.field("stdout")+"\n"+u.field("stderr"), "\n")
	case u.Tool == "Read":
		content = member(member(u.Response, "file"), "content")
	case u.Tool == "WebFetch":
		content = member(u.Response, "result")
	case isSpawn(u.Tool):
		content = member(u.Response, "content")
	}
	if text, ok := content.(string); ok {
		return text
	}
	blocks, _ := content.([]any)
	var texts []string
	for _, block := range blocks {
		if text, ok := member(block, "text").(string); ok {
			texts = append(texts, text)
		}
	}
	if blocks != nil && len(texts) == len(blocks) {
		return strings.Join(texts, "\n")
	}
	return jsonenc.Text(u.Response)
}

// replaced returns a response that holds only the text. The client takes none but of the tool's own shape.
func (u *use) replaced(text string) any {
	type object = map[string]any
	blocks := []any{object{"type": "text", "text": text}}
	switch {
	case strings.HasPrefix(u.Tool, "mcp__"):
		return blocks
	case u.Tool == "Bash":
		return object{"stdout": text, "stderr": "", "interrupted": false}
	case u.Tool == "Read":
		lines := strings.Count(text, "\n") + 1
		return object{"type": "text", "file": object{"filePath": "", "content": text, "numLines": lines, "startLine": 1, "totalLines": lines}}
	}
	blanked, ok := blank(u.Response).(object)
	if !ok {
		return text
	}
	if isSpawn(u.Tool) {
		blanked["content"] = blocks
		return blanked
	}
	// Of the fields that may carry a text, these are shown for certain. The longest is the next best.
	keys := slices.Sorted(maps.Keys(blanked))
	slices.SortStableFunc(keys, func(a, b string) int { return len(u.field(b)) - len(u.field(a)) })
	for _, key := range append([]string{"content", "result"}, keys...) {
		if blanked[key] == "" {
			blanked[key] = text
			break
		}
	}
	return blanked
}

// discriminators are the fields whose value picks a response's shape.
var discriminators = []string{"type", "status", "mode", "agentId"}

// blank returns a value of the same shape that says nothing.
func blank(value any) any {
	switch value := value.(type) {
	case map[string]any:
		blanked := make(map[string]any, len(value))
		for key, inner := range value {
			if _, text := inner.(string); text && slices.Contains(discriminators, key) {
				blanked[key] = inner
			} else {
				blanked[key] = blank(inner)
			}
		}
		return blanked
	case []any:
		return []any{}
	case string:
		return ""
	case float64:
		return 0
	case bool:
		return false
	}
	return nil
}

// linesLost returns some lines of an original that are not in what replaces it. Any of them shows that it was delivered.
func linesLost(original, replacement string) (lines []string) {
	// A shorter line could stand in the client's own words by chance.
	const shortest, longest, most = 6, 200, 32
	var value any = original
	_ = json.Unmarshal([]byte(original), &value) // The client shows a structured result by its texts.
	for _, text := range append(leaves(value), original) {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line[:min(len(line), longest)])
			if len(line) >= shortest && len(lines) < most && !strings.Contains(replacement, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func holdsAny(response any, lines []string) bool {
	return slices.ContainsFunc(leaves(response), func(text string) bool {
		return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(text, line) })
	})
}

func leaves(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, inner := range value {
			texts = append(texts, leaves(inner)...)
		}
	case map[string]any:
		for key, inner := range value {
			if !slices.Contains(discriminators, key) {
				texts = append(texts, leaves(inner)...)
			}
		}
	}
	return texts
}
