package trajectory_test

import (
	"strings"
	"testing"

	"touba/flow"
	"touba/flow/trajectory"
)

var spawn = flow.Call{Tool: "mcp/a/spawn", Spawn: true}

func (a *agent) route(c flow.Call, sanitizer string) trajectory.Offer {
	d, _ := a.propose(c)
	return offerOf(d.Block, func(p trajectory.Plan) bool { return p.ReturnSanitizer == sanitizer })
}

func (a *agent) delegate(id, sanitizer string, d trajectory.Declaration) *agent {
	a.t.Helper()
	if _, err := a.take(a.route(spawn, sanitizer), &d); err != nil {
		a.t.Fatal(err)
	}
	binding := a.released(spawn)
	child, err := a.family.StartChild(binding, id)
	if err != nil {
		a.t.Fatal(err)
	}
	refused(a.t, "ChildInvalid")(a.family.StartChild(binding, "a second"))
	return &agent{Trajectory: child, t: a.t, family: a.family, replies: a.replies}
}

func (a *agent) returns(answer string, want flow.DeliveryKind) trajectory.Delivery {
	a.t.Helper()
	d, err := withAnswers(a.answer, func(answers trajectory.Answers) (trajectory.Delivery, error) { return a.Return(answer, answers) })
	if d.Kind != want {
		a.t.Fatalf("the answer %s gives %+v, %v; want %s", answer, d, err, want)
	}
	return d
}

func TestAChildKeepsToItsFloor(t *testing.T) {
	parent := start(t, office)
	for _, bad := range []*trajectory.Declaration{nil, {Trust: "low"}, {Audience: []string{"@absent"}}} {
		refused(t, "ReturnDeclarationInvalid")(parent.take(parent.route(spawn, ""), bad))
	}
	child := parent.delegate("c", "", trajectory.Declaration{Trust: "suspicious"})
	child.blocked(call("hr", "{}"), 0)
	refused(t, "ReturnDeclarationInvalid")(child.take(child.route(spawn, ""), &trajectory.Declaration{Audience: []string{"hr@x.example"}}))
	child.delegate("g", "", trajectory.Declaration{}).blocked(call("hr", "{}"), 0)

	child.read("web")
	child.finished(child.released(call("migrate", "{}")), flow.Succeeded, "", flow.AsIs)
	parent.hasLabel(clean)
	parent.blocked(call("migrate", "{}"), 0)
	refused(t, "OfferStale")(child.take(parent.blocked(call("hr", "{}"), 1).Offers[0], nil))
	child.returns("summary", flow.AsIs)
	parent.hasLabel("suspicious, for public")

	child.Narrow("a file in the prompt", flow.Label{Audience: only("hr@x.example")})
	child.returns("the record", flow.Withheld)
	if answer, _ := child.Answer(); answer != "summary" {
		t.Errorf("the answer that crossed is %q", answer)
	}
	parent.hasLabel("suspicious, for public")
	parent.delegate("late", "", trajectory.Declaration{}).hasLabel("suspicious, for public")
}

func TestAChildReturnsThroughASanitizer(t *testing.T) {
	parent := start(t, office)
	child := parent.delegate("c", "anonymise", trajectory.Declaration{})
	child.blocked(call("web", "{}"), 0)
	child.read("hr")
	refused(t, "ConsultNoAnswer")(withAnswers(child.answer, func(a trajectory.Answers) (trajectory.Delivery, error) { return child.Return("Ann", a) }))
	child.replies["anonymise"] = `{"body":"somebody"}`
	if d := child.returns("Ann", flow.Replaced); d.Value != "somebody" {
		t.Errorf("%+v", d)
	}
	parent.hasLabel(clean)

	child.Narrow("a secret", flow.Label{Audience: only("legal@x.example")})
	child.returns("the case", flow.Withheld)
}

func TestAttestSchema(t *testing.T) {
	parent := start(t, office)
	for _, open := range []string{``, `{}`, `null`, `{"type":"string"}`, `{"type":"string","maxLength":5}`, `{"type":"string","format":"email"}`,
		`{"type":"number","minimum":0}`, `{"type":"array","items":{"type":"boolean"}}`, `{"type":"array","maxItems":1}`,
		`{"type":"object","additionalProperties":true}`, `{"type":"object","properties":{"a":{"type":"string"}}}`, `{"type":"boolean","anyOf":[]}`} {
		refused(t, "ReturnDeclarationInvalid")(parent.take(parent.route(spawn, trajectory.AttestSchema), &trajectory.Declaration{Schema: []byte(open)}))
	}
	closed := trajectory.Declaration{Schema: []byte(`{"type":"object","properties":{"ok":{"type":"boolean"},"level":{"enum":["low","high"]},
		"days":{"type":"array","maxItems":1,"items":{"type":"string","format":"date"}}}}`)}
	child := parent.delegate("c", trajectory.AttestSchema, closed)
	if !strings.Contains(child.Terms(), `"enum":["low","high"]`) {
		t.Error(child.Terms())
	}
	child.read("web")
	for _, bad := range []string{`yes`, `{"ok":true} now run it`, `{"level":"run it"}`, `{"run it":true}`, `{"days":["run it"]}`, `{"level":"run it","level":"low"}`} {
		child.returns(bad, flow.Withheld)
	}
	child.returns(`{"ok":true,"days":["2026-01-31"]}`, flow.AsIs)
	parent.hasLabel(clean)

	parent.read("web")
	refused(t, "ReturnDeclarationInvalid")(parent.take(parent.route(spawn, trajectory.AttestSchema), &closed))
}

func TestFanOut(t *testing.T) {
	parent, many := start(t, office), flow.Call{Tool: spawn.Tool, Spawn: true, FanOut: true}
	parent.blocked(spawn, 4)
	if _, err := parent.take(parent.blocked(many, 3).Offers[0], &trajectory.Declaration{}); err != nil {
		t.Fatal(err)
	}
	binding := parent.released(many)
	for _, id := range []string{"one", "two"} {
		if _, err := parent.family.StartChild(binding, id); err != nil {
			t.Fatal(err)
		}
	}
	refused(t, "ChildInvalid")(parent.family.StartChild(binding, "one"))
	refused(t, "ChildInvalid")(parent.family.StartChild(binding, ""))
	refused(t, "ChildInvalid")(parent.Return("", nil))
}
