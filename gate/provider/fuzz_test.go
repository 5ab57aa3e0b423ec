package provider

import "testing"

func FuzzReadDecision(f *testing.F) {
	for _, seed := range []string{
		`{"target_ref": "tool:m/T", "arguments": {"a": [1]}}`, `{"action": "answer_directly", "result": null}`,
		`{"action": "request_human_review", "review_prompt": "May I?"}`, `{"action": 1}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		reply := ReadDecision(output)
		if reply.Problem != nil && len(reply.Actions) == 0 {
			return
		}
		if reply.Problem != nil || len(reply.Actions) != 1 || reply.Actions[0].Kind == Select && reply.Actions[0].Target == "" {
			t.Errorf("it is neither a refusal nor one whole action: %+v", reply)
		}
	})
}
