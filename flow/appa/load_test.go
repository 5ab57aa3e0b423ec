package appa_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"touba/flow"
	"touba/flow/appa"
	"touba/internal/diag"
)

func write(t testing.TB, text []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "appa.toml")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAMessagePointsAtItsKey(t *testing.T) {
	text := "\ufeff[policy]\r\nversion = 2\r\n[[policy.tool]]\r\nname = 'a'\r\n[[policy.tool]]\r\nname = 'b'\r\n[policy.tool.requires]\r\nattention = ['é']\r\naudience = { contanis = ['é'] }\r\n"
	_, err := appa.Load(write(t, []byte(text)), filepath.Base)
	want := "appa.toml:9:14: error[PolicyKeyUnknown]: `policy.tool.requires.audience.contanis` is not a known key\n" +
		"    9 | audience = { contanis = ['é'] }\n      |              ^^^^^^^^\n  hint: did you mean `contains`?\n"
	if got := diag.From(err, "").Render(false); got != want {
		t.Error(got)
	}
}

func TestAMessageNamesAWholeCharacter(t *testing.T) {
	_, err := appa.Load(write(t, []byte("[policy]\nversion =\u00a02\n")), filepath.Base)
	if got := diag.From(err, "").Message; !strings.Contains(got, "U+00A0") {
		t.Error(got)
	}
}

func TestASyntaxErrorHasTheFittingHint(t *testing.T) {
	for text, want := range map[string]string{
		"[policy]\rversion = 2\r":                 "line endings",
		"# Ours.\r[policy]\rversion = 2\r":        "line endings",
		"policy.version = 2\r[externals]\r":       "line endings",
		"```toml\n[policy]\nversion = 2\n```\n":   "Markdown",
		"[policy]\nversion =\u00a02\n":            "invisible",
		"[policy]\nversion\u00a0= 2\n":            "invisible",
		"[policy]\n\u200bversion = 2\n":           "invisible",
		"[policy]\r\nversion = \u201c2\u201d\r\n": "straight quotes",
		"[policy]\r\nversion =\r\n":               "straight quotes",
	} {
		_, err := appa.Load(write(t, []byte(text)), nil)
		if got := diag.From(err, "").Hint; !strings.Contains(got, want) {
			t.Errorf("%q gets %q", text, got)
		}
	}
}

func TestRefusedValues(t *testing.T) {
	const rater = "policy.annotator = [{name = 'r', %s}]\nexternals.annotators.r.url = 'https://x.example/'\n"
	for text, want := range map[string]string{
		"\xff":                                  "UTF-8",
		"policy.trust_chain = []":               "chain",
		"policy.audience.group.'a:b'.from = []": "cannot be the name of a group",
		"externals.audience.'a:b'.url = 'https://x.example/'":                                                                   "cannot have a `:`",
		"externals.audience.a = {url = 'https://x.example/', selectors = [{template = 'a//b'}]}":                                "is not a template",
		"externals.audience.a.readers = {'git:pat' = 'public'}":                                                                 "`readers`",
		"externals.audience.a = {readers = {'git:pat' = 'a@x.example'}, url = 'https://x.example/'}":                            "has no other key",
		"externals.audience = {a = {url = 'https://x.example/', lookup = 'b'}, b = {url = 'https://x.example/', lookup = 'a'}}": "passes its own look-ups",
		"externals.authorities.a = {builtin = 'hitl', token_env = 'APPA_T'}":                                                    "takes no token",
		"externals.context.a.url = 'https://'":                                                                                  "not a URL with a host",
		"externals.llm = {provider = 'openai', model = 'm', token_env = 'APPA_T', secret = 'S'}":                                "not in both",
		"externals.llm = {provider = 'openai', model = 'm'}":                                                                    "needs a key",
		"policy.tool = [{name = 'mcp/a b/c'}]":                                                                                  "has more than letters",
		"policy.tool = [{name = 'mcp/a/b', server = 'a'}]":                                                                      "already names its server",
		"policy.tool = [{name = 'a', requires.attention = ['*']}]":                                                              "is not a mark",
		"policy.tool = [{name = 'a', requires.audience.contains = ['$']}]":                                                      "needs the name of an argument",
		"policy.tool = [{name = 'a', parameters.type = 'string'}]":                                                              "arguments are an object",
		"policy.authority = [{name = 'a b'}]":                                                                                   "cannot be the name of a service",
		fmt.Sprintf(rater, "builtin = 'llm'"):                                                                                   "a `builtin` and a binding",
		fmt.Sprintf(rater, "inputs.a = '$other'"):                                                                               "$tool_call",
		fmt.Sprintf(rater, "hint = '"+strings.Repeat("a", 5000)+"'"):                                                            "hint is longer",
		fmt.Sprintf(rater, "") + "policy.tool = [{name = '*', annotator = 'r'}, {name = '*', annotator = 'r'}]":                 "second wildcard",
	} {
		_, err := appa.Load(write(t, []byte("policy.version = 2\n"+text)), nil)
		if !slices.ContainsFunc(diag.All(err, ""), func(d *diag.Diagnostic) bool { return strings.Contains(d.Message+d.Hint, want) }) {
			t.Errorf("%.100s: got %v, want %q", text, err, want)
		}
	}
}

func TestAMessageHidesCredentials(t *testing.T) {
	_, err := appa.Load(write(t, []byte("policy.version = 2\n[externals.context.a]\nurl = 'https://ann:hunter2@example.com/'\ntoken_env = 'hunter2'\n")), nil)
	problems := diag.All(err, "")
	for _, problem := range problems {
		if text := problem.Render(false); len(problems) != 2 || strings.Contains(text, "hunter2") {
			t.Error(text)
		}
	}
}

// FuzzLoad starts from the conformance cases. Any text either loads, and then
// decides a call for each contract, or has errors with a line and a next step.
func FuzzLoad(f *testing.F) {
	cases, _ := filepath.Glob("../../conformance/flow/*.txtar")
	for _, name := range cases {
		archive, err := txtar.ParseFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(archive.Files[0].Data)
		// Each value in turn gets each wrong type.
		lines := strings.Split(string(archive.Files[0].Data), "\n")
		for i, line := range lines {
			for _, wrong := range []string{"1", `""`, "[]", "{}", "[[1], {}]", "nan"} {
				if key, _, ok := strings.Cut(line, " = "); ok && slices.Contains([]string{"warnings.txtar", "refused-parts.txtar", "sanitizers.txtar"}, filepath.Base(name)) {
					lines[i] = key + " = " + wrong
					f.Add([]byte(strings.Join(lines, "\n")))
				}
			}
			lines[i] = line
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := appa.Load(write(t, text), nil)
		if err != nil {
			for _, problem := range diag.All(err, "") {
				problem.Render(false)
				if problem.Hint == "" || problem.Code == "" || problem.Line == 0 && !strings.Contains(problem.Message, "UTF-8") {
					t.Fatalf("%+v", problem)
				}
			}
			return
		}
		config.Check()
		for _, tool := range config.Policy.Tools {
			if d, err := config.Policy.NewFamily("", "").Root().Propose(flow.Call{Tool: tool.IDs[0]}, nil); err == nil && (d.Block == nil) == (d.Release == nil) {
				t.Fatalf("%s gets %+v", tool.Written, d)
			}
		}
	})
}
