package claude

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"touba/internal/jsonenc"
)

// field returns a top-level string of the response, or "".
func (u *toolUse) field(key string) string {
	text, _ := member(u.Response, key).(string)
	return text
}

func member(value any, key string) any {
	object, _ := value.(map[string]any)
	return object[key]
}

// text returns the body of a result, as a sanitizer gets it.
func (u *toolUse) text() string {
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

// replaced returns a response that contains only the given text. The client ignores a replacement unless it has
// the shape of the tool's own response.
func (u *toolUse) replaced(text string) any {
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
	blanked, ok := withoutData(u.Response).(object)
	if !ok {
		return text
	}
	if isSpawn(u.Tool) {
		blanked["content"] = blocks
		return blanked
	}
	// The client always shows "content" and "result". If there is neither, the field that was longest is the best guess.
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

// discriminators are the fields whose values select a response's shape. They hold no data, and must stay.
var discriminators = []string{"type", "status", "mode", "agentId"}

// withoutData returns a value of the same shape, with all data removed.
func withoutData(value any) any {
	switch value := value.(type) {
	case map[string]any:
		blanked := make(map[string]any, len(value))
		for key, inner := range value {
			if _, text := inner.(string); text && slices.Contains(discriminators, key) {
				blanked[key] = inner
			} else {
				blanked[key] = withoutData(inner)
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

// sampleRemovedLines returns a sample of the lines that a replacement has removed. If one of them reaches the model, the
// client has ignored the replacement.
func sampleRemovedLines(original, replacement string) (lines []string) {
	// A shorter line could appear in the client's own text by chance.
	const minLength, maxLength, maxLines = 6, 200, 32
	var value any = original
	_ = json.Unmarshal([]byte(original), &value) // If the result is JSON, the client shows the strings in it.
	for _, text := range append(stringsIn(value), original) {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line[:min(len(line), maxLength)])
			if len(line) >= minLength && len(lines) < maxLines && !strings.Contains(replacement, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func containsAny(response any, lines []string) bool {
	return slices.ContainsFunc(stringsIn(response), func(text string) bool {
		return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(text, line) })
	})
}

// stringsIn returns all strings in a JSON value, except discriminators.
func stringsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, inner := range value {
			texts = append(texts, stringsIn(inner)...)
		}
	case map[string]any:
		for key, inner := range value {
			if !slices.Contains(discriminators, key) {
				texts = append(texts, stringsIn(inner)...)
			}
		}
	}
	return texts
}
