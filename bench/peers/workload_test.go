// Package peers compares a flow decision with cedar-go's and OPA's. It is a
// module of its own, which keeps their dependencies out of the product's.
package peers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"touba/flow"
	"touba/flow/appa"
	"touba/flow/trajectory"
)

const tools = 100

// A rule is one kind of contract, written in all three policy languages, with one call that it allows
// and one that it denies.
type rule struct {
	appa, cedar, rego string
	allowed, denied   request
}

type request struct{ path, to string }

// The rules assume an agent that has the middle rank, has read data for two readers, and has made a
// backup.
var rules = []rule{
	{
		`{ name = "TOOL(path:/hr/*)", delta = { audience = ["hr@example.com", "ann@example.com"] } }, { name = "TOOL", requires = { attention = ["blocked"] } }`,
		`context.path like "/hr/*"`,
		`startswith(input.path, "/hr/")`,
		request{path: "/hr/ann.txt"}, request{path: "/etc/passwd"},
	},
	{
		`{ name = "TOOL", requires = { audience = { contains = ["$to"] } } }`,
		`context.public || context.audience.contains(context.to)`,
		`reads(input.to)`,
		request{to: "hr@example.com"}, request{to: "eve@example.org"},
	},
	{
		`{ name = "TOOL(path:/srv/*)", requires = { trust = "trusted" } }, { name = "TOOL", requires = { trust = "reviewed" } }`,
		`context.trust >= (if context.path like "/srv/*" then 2 else 1)`,
		`input.trust >= rank(input.path)`,
		request{path: "/tmp/notes"}, request{path: "/srv/site"},
	},
	{
		`{ name = "TOOL", requires = { trust = "reviewed", audience = { contains = ["$to"] }, effects = { contains = ["backup"], excludes = ["frozen"] } } }`,
		`context.trust >= 1 && (context.public || context.audience.contains(context.to)) && context.effects.contains("backup") && !context.effects.contains("frozen")`,
		`input.trust >= 1; reads(input.to); "backup" in input.effects; not "frozen" in input.effects`,
		request{to: "ann@example.com"}, request{to: "eve@example.org"},
	},
}

// A side holds one engine's prepared decisions: an allowed and a denied call for every tool.
type side []func() bool

func toolName(i int) string { return fmt.Sprint("mcp/bench/tool", i) }

func eachCall(prepare func(tool string, r request) func() bool) (s side) {
	for i := range tools {
		s = append(s, prepare(toolName(i), rules[i%len(rules)].allowed), prepare(toolName(i), rules[i%len(rules)].denied))
	}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func flowPolicy(b *testing.B) *trajectory.Policy {
	text := `[policy]
version = 2
trust_chain = ["suspicious", "reviewed", "trusted"]
deployment.starting_label = { trust = "reviewed", audience = ["hr@example.com", "ann@example.com"] }
tool = [{ name = "mcp/bench/backup", effects = ["backup"] }`
	for i := range tools {
		text += ",\n" + strings.ReplaceAll(rules[i%len(rules)].appa, "TOOL", toolName(i))
	}
	path := filepath.Join(b.TempDir(), "appa.toml")
	if err := os.WriteFile(path, []byte(text+"]"), 0o600); err != nil {
		b.Fatal(err)
	}
	return must(appa.Load(path, nil)).Policy
}

// flowSide does more work than the other engines, which are given their state. It keeps its own, so it
// releases and finishes each allowed call, and plans remedies for each denied one.
func flowSide(policy *trajectory.Policy) side {
	agent := policy.NewFamily("seed", "").Root()
	decide := func(call flow.Call) bool {
		release := must(agent.Propose(call, nil)).Release
		if release != nil {
			must(agent.Finish(release.Call.ID, flow.Succeeded, nil, nil))
		}
		return release != nil
	}
	decide(flow.Call{Tool: "mcp/bench/backup"})
	return eachCall(func(tool string, r request) func() bool {
		call := flow.Call{ID: "id", Tool: tool, Arguments: must(flow.ParseArguments(fmt.Appendf(nil, `{"path":%q,"to":%q}`, r.path, r.to)))}
		return func() bool { return decide(call) }
	})
}

// cedarSide has a policy set for each tool, so a decision evaluates one policy.
func cedarSide() side {
	sets := map[string]*cedar.PolicySet{}
	for i := range tools {
		sets[toolName(i)] = must(cedar.NewPolicySetFromBytes("", []byte("permit (principal, action, resource) when { "+rules[i%len(rules)].cedar+" };")))
	}
	entities := cedar.EntityMap{}
	return eachCall(func(tool string, r request) func() bool {
		prepared := cedar.Request{
			Principal: cedar.NewEntityUID("Agent", "a"), Action: cedar.NewEntityUID("Action", "call"), Resource: cedar.NewEntityUID("Tool", cedar.String(tool)),
			Context: cedar.NewRecord(cedar.RecordMap{
				"path": cedar.String(r.path), "to": cedar.String(r.to), "trust": cedar.Long(1), "public": cedar.False,
				"audience": cedar.NewSet(cedar.String("hr@example.com"), cedar.String("ann@example.com")), "effects": cedar.NewSet(cedar.String("backup")),
			}),
		}
		return func() bool {
			decision, diagnostic := cedar.Authorize(sets[tool], entities, prepared)
			if len(diagnostic.Errors) > 0 {
				panic(diagnostic.Errors[0])
			}
			return decision == cedar.Allow
		}
	})
}

// opaSide starts each rule with an equality, which OPA can index, and passes input that is already
// parsed.
func opaSide(b *testing.B) side {
	module := `package bench
default allow := false
reads(_) if input.public
reads(reader) if reader in input.audience
rank(path) := 2 if { startswith(path, "/srv/") } else := 1
`
	for i := range tools {
		module += fmt.Sprintf("allow if { input.tool == %q; %s }\n", toolName(i), rules[i%len(rules)].rego)
	}
	ctx := b.Context()
	query := must(rego.New(rego.Query("data.bench.allow"), rego.Module("bench.rego", module)).PrepareForEval(ctx))
	return eachCall(func(tool string, r request) func() bool {
		input := rego.EvalParsedInput(must(ast.InterfaceToValue(map[string]any{
			"tool": tool, "path": r.path, "to": r.to, "trust": 1, "public": false,
			"audience": []any{"hr@example.com", "ann@example.com"}, "effects": []any{"backup"},
		})))
		return func() bool { return must(query.Eval(ctx, input)).Allowed() }
	})
}
