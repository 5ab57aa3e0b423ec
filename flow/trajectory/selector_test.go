package trajectory_test

import (
	"encoding/json"
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"touba/flow/internal/selector"
	"touba/flow/trajectory"
)

// selects reports whether a call takes a contract with this selector, and not the plain one after it.
func selects(t *rapid.T, text, value string) (bool, error) {
	parsed, err := selector.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	ids := []string{"mcp/a/t"}
	policy := &trajectory.Policy{Tools: []*trajectory.Tool{{IDs: ids, Selector: parsed}, {IDs: ids}}}
	arguments, _ := json.Marshal(map[string]string{"path": value})
	tool, err := policy.Match(call("t", string(arguments)))
	return tool == policy.Tools[0], err
}

func TestPatternsAgreeWithRegularExpressions(t *testing.T) {
	anyPattern := rapid.StringMatching(`[ab*]{1,4}(\|[ab*]{1,4})?`)
	rapid.Check(t, func(t *rapid.T) {
		wide, narrow, value := anyPattern.Draw(t, "wide"), anyPattern.Draw(t, "narrow"), rapid.StringMatching(`[ab\n]{0,5}`).Draw(t, "value")
		got, _ := selects(t, "path:"+wide, value)
		if want := regexp.MustCompile(`(?s)^(?:` + strings.ReplaceAll(wide, "*", ".*") + `)$`).MatchString(value); got != want {
			t.Fatalf("it matches: %t", got)
		}
		first, _ := selector.Parse("path:" + wide)
		second, _ := selector.Parse("path:" + narrow)
		if shadowed, _ := selects(t, "path:"+narrow, value); shadowed && first.Covers(second) && !got {
			t.Fatal("the wide one is said to cover the narrow one, and misses its value")
		}
	})
}

func TestAnArgumentsNameInAnotherUnicodeFormIsRefused(t *testing.T) {
	parsed, err := selector.Parse("cle\u0301:*")
	if err != nil {
		t.Fatal(err)
	}
	ids := []string{"mcp/a/t"}
	policy := &trajectory.Policy{Tools: []*trajectory.Tool{{IDs: ids, Selector: parsed}, {IDs: ids}}}
	if _, err := policy.Match(call("t", `{"cl\u00e9": "a"}`)); err == nil {
		t.Error("the call got a contract")
	}
}

func TestNoSpellingSlipsPastAFolder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"", ".", "..", "hr", "a b", "ab:", "x?y", "%2e%2e"}), 1, 7).Draw(t, "segments"), "/") + "/file"
		for _, folder := range []string{"/hr/", "hr/"} {
			if got, err := selects(t, "path:"+folder+"*", value); err == nil && got != strings.HasPrefix(path.Clean(value), folder) {
				t.Fatalf("%q is %q, and it matches %s*: %t", value, path.Clean(value), folder, got)
			}
		}
	})
}
