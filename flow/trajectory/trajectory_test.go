package trajectory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"touba/flow"
	"touba/flow/trajectory"
)

const office = `
tool = [
  { name = "mcp/a/hr", delta = { audience = ["hr@x.example"] } },
  { name = "mcp/a/web", delta = { trust = "suspicious" } },
  { name = "mcp/a/inbox", delta = { trust = "suspicious", audience = ["hr@x.example"] }, effects = ["opened"] },
  { name = "mcp/a/send", requires = { audience = { contains = ["$to"] } } },
  { name = "mcp/a/post(text:*forbidden*)", requires = { attention = ["blocked"] } },
  { name = "mcp/a/post", tags = ["outbound"], requires = { audience = { contains = ["public"] } } },
  { name = "mcp/a/run", requires = { trust = "trusted" } },
  { name = "mcp/a/migrate", effects = ["migrated"], requires = { effects = { excludes = ["migrated"] } } },
  { name = "mcp/a/verify", requires = { effects = { contains = ["migrated"] } } },
  { name = "mcp/a/archive", requires = { audience = { within = ["hr@x.example", "legal@x.example"] } } },
  { name = "mcp/a/pay", requires = { attention = ["signature"] } },
  { name = "mcp/a/spawn" },
]
authority = [
  { name = "boss", hint = "Be brief.", permits = { attention = ["*"] } },
  { name = "clerk", permits = { attention = ["signature"] } },
]
sanitizer = [
  { name = "anonymise", on = ["tool_output"], permits = { audience = { from = ["hr@x.example"], to = ["public"] } } },
  { name = "endorse", on = ["tool_output"], permits = { trust = { from = "suspicious", to = "trusted" } } },
  { name = "attest-schema", on = ["tool_output"], permits = { trust = { from = "suspicious", to = "trusted" } } },
  { name = "scrub", on = ["tool_input"], tags = ["outbound"], permits = { audience = { from = ["hr@x.example"], to = ["public"] } } },
]
deployment = { confined_results = ["mcp/a/inbox"], context_control = true }
[externals.sanitizers]
anonymise.url = "https://x.example/"
endorse.url = "https://x.example/"
scrub.url = "https://x.example/"
`

const (
	clean   = "trusted, for public"
	approve = `{"ruling":"approve"}`
)

func TestTheLabelMovesAtRelease(t *testing.T) {
	a := start(t, office)
	read, leak := call("hr", "{}"), call("send", `{"to":"eve@evil.test"}`)
	a.mustTake(a.blocked(read, 1).Offers[0], trajectory.Authorized)
	a.hasLabel(clean)
	id := a.released(read)
	block := a.blocked(leak, 0)
	if len(block.Causes) != 1 || block.Causes[0].CallID != id {
		t.Errorf("the causes are %+v", block.Causes)
	}
	want := `[appa] Blocked: mcp/a/send did not run.
- it would give "eve@evil.test" data that only "hr@x.example" may read
  because of mcp/a/hr (trusted, for "hr@x.example")
Nothing can lift this block.`
	if got := block.Feedback(); got != want {
		t.Error(got)
	}
	a.finished(id, flow.Failed, "an error that quotes the record", flow.AsIs)
	a.blocked(leak, 0)
	a.released(read)
	refused(t, "CallUnknown")(a.Finish(id, flow.Succeeded, nil, nil))
}

func TestAnAuthorityIsNotAskedAboutAPathThatHidesItsTarget(t *testing.T) {
	a := start(t, office)
	pay := call("pay", `{"file":"link"}`)
	pay.Paths = map[string]flow.Path{"link": {Argument: "file"}}
	a.blocked(pay, 2)
	pay.Paths = map[string]flow.Path{"link": {Argument: "file", Indirect: true}}
	refused(t, "CallAmbiguous")(a.propose(pay))
}

func TestParallelAcceptancesBothHold(t *testing.T) {
	a := start(t, office)
	first, second := a.blocked(call("hr", "{}"), 1), a.blocked(call("web", "{}"), 1)
	a.mustTake(first.Offers[0], trajectory.Authorized)
	a.mustTake(second.Offers[0], trajectory.Authorized)
	a.released(call("hr", "{}"))
	a.released(call("web", "{}"))
	a.hasLabel(`suspicious, for "hr@x.example"`)
}

func TestReservations(t *testing.T) {
	migrate, verify := call("migrate", "{}"), call("verify", "{}")
	a := start(t, office)
	id := a.released(migrate)
	a.blocked(migrate, 0)
	if advice := a.blocked(verify, 0).Advice; !slices.Equal(advice, []string{"mcp/a/migrate"}) {
		t.Errorf("the advice is %q", advice)
	}
	a.finished(id, flow.Failed, "", flow.AsIs)
	a.finished(a.released(migrate), flow.Succeeded, "", flow.AsIs)
	a.released(verify)
	a.blocked(migrate, 0)

	a = start(t, office)
	a.released(migrate)
	a.EndTurn()
	a.blocked(migrate, 0)
	a.blocked(verify, 0)
	if advice := a.blocked(call("archive", "{}"), 0).Advice; len(a.Running()) > 0 || !slices.Equal(advice, []string{"mcp/a/hr", "mcp/a/inbox"}) {
		t.Errorf("running: %v; advice: %q", a.Running(), advice)
	}
}

func TestAnApprovalIsForOneExactCallOnce(t *testing.T) {
	a := start(t, office)
	pay := call("pay", `{"account":9007199254740993,"sum":1}`)
	offers := a.blocked(pay, 2).Offers
	if offers[0].Plan.Rulings[0].Authority != "clerk" {
		t.Error("the weaker authority is not first")
	}
	refused(t, "ConsultNoAnswer")(a.take(offers[1], nil))
	for _, void := range []string{`{"ruling":"yes"}`, `{"Ruling":"approve"}`, `{"ruling":"deny","ruling":"approve"}`, `{"ruling":"approve","x":1}`, `true`} {
		a.replies["boss"] = void
		refused(t, "ConsultNoAnswer")(a.take(offers[1], nil))
	}
	a.replies["boss"] = approve
	a.mustTake(offers[1], trajectory.Authorized)
	q := a.asked[0]
	if got := string(q.Declaration) + string(q.Artifact); got != `{"hint":"Be brief.","permits":{"attention":["*"]}}`+
		`{"arguments":{"account":9007199254740993,"sum":1},"requirements":[{"kind":"attention","mark":"signature"}],"tool":"mcp/a/pay"}` {
		t.Error(got)
	}
	refused(t, "OfferStale")(a.take(offers[0], nil))
	a.blocked(call("pay", `{"account":9007199254740992,"sum":1}`), 2)
	a.released(call("pay", `{"sum":1, "account":9007199254740993}`))
	a.blocked(pay, 2)
}

func TestADenialSticksToItsCall(t *testing.T) {
	a := start(t, office)
	a.replies["clerk"], a.replies["boss"] = `{"ruling":"deny","reason":"too much"}`, `{"ruling":"deny"}`
	pay := call("pay", `{"sum":2}`)
	spare := a.blocked(pay, 2).Offers[0]
	if taken := a.mustTake(a.blocked(pay, 2).Offers[0], trajectory.Declined); taken.Reason != "too much" {
		t.Errorf("%+v", taken)
	}
	refused(t, "OfferStale")(a.take(spare, nil))
	a.mustTake(a.blocked(pay, 1).Offers[0], trajectory.Declined)
	a.blocked(pay, 0)
	a.blocked(call("pay", `{"sum":1}`), 2)
}

func TestOffersGoStale(t *testing.T) {
	for name, move := range map[string]func(*agent){
		"label":   func(a *agent) { a.read("web") },
		"effects": func(a *agent) { a.released(call("migrate", "{}")) },
		"age": func(a *agent) {
			for i := range 64 {
				a.blocked(call("pay", fmt.Sprintf(`{"n":%d}`, i)), 2)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, office)
			offer := a.blocked(call("hr", "{}"), 1).Offers[0]
			move(a)
			refused(t, "OfferStale")(a.take(offer, nil))
		})
	}
}

func TestOutputSanitizersInARow(t *testing.T) {
	inbox := call("inbox", "{}")
	begin := func() (*agent, string) {
		a := start(t, office)
		a.mustTake(offerOf(a.blocked(inbox, 4), func(p trajectory.Plan) bool { return p.OutputSanitizer == "anonymise" }), trajectory.Authorized)
		return a, a.released(inbox)
	}
	a, id := begin()
	if d := a.finished(id, flow.Succeeded, "RAW", flow.Withheld); d.Block != nil || strings.Contains(d.Reason, "RAW") {
		t.Errorf("with no answer: %+v", d)
	}
	a.hasLabel(clean)

	for second, want := range [][2]string{{"ONCE", "suspicious, for public"}, {"TWICE", clean}} {
		a, id := begin()
		a.replies["anonymise"], a.replies[`endorse {"body":"ONCE","tool":"mcp/a/inbox"}`] = `{"body":"ONCE"}`, `{"body":"TWICE"}`
		held := a.finished(id, flow.Failed, "RAW", flow.Withheld)
		a.hasLabel(clean)
		if strings.Contains(held.Reason, "ONCE") || a.mustTake(held.Block.Offers[second], trajectory.Returned).Value != want[0] {
			t.Errorf("%+v", held)
		}
		a.hasLabel(want[1])
		refused(t, "OfferStale")(a.take(held.Block.Offers[0], nil))
	}
}

func TestWithholding(t *testing.T) {
	a, inbox := start(t, office), call("inbox", "{}")
	a.mustTake(offerOf(a.blocked(inbox, 4), func(p trajectory.Plan) bool { return p.Withhold }), trajectory.Authorized)
	a.finished(a.released(inbox), flow.Failed, "an error", flow.Withheld)
	a.hasLabel(clean)
	a.blocked(inbox, 4)
}

func TestInputSanitizer(t *testing.T) {
	a, post := start(t, office), call("post", `{"text":"Ann earns 5"}`)
	a.read("hr")
	offer := a.blocked(post, 1).Offers[0]
	for _, bad := range []string{`{"body":"no JSON"}`, `{"body":"{\"text\":\"forbidden\"}"}`} {
		a.replies["scrub"] = bad
		refused(t, "CallArgumentsInvalid")(a.take(offer, nil))
	}
	a.replies["scrub"] = `{"body":"{\"text\":\"somebody earns\"}"}`
	rewritten := a.mustTake(offer, trajectory.Substituted).Call
	a.blocked(post, 1)
	a.released(call("post", `{"text":"somebody earns"}`))
	a.blocked(rewritten, 1)
	a.hasLabel(`trusted, for "hr@x.example"`)
}

func TestForceFollowsTheAgent(t *testing.T) {
	a := start(t, office)
	if _, err := a.Force(call("inbox", "{}"), nil); err != nil {
		t.Fatal(err)
	}
	a.hasLabel(`suspicious, for "hr@x.example"`)
}

func TestAmbiguousArguments(t *testing.T) {
	for _, text := range []string{``, `[]`, `null`, `{"a":1,"a":2}`, `{"a":{"b":1,"b":2}}`, `{"kind":1,"\u212Aind":2}`, `{"a":"\ud800"}`, `{} {}`,
		`{"a":"` + strings.Repeat("x", 256<<10) + `"}`, `{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`} {
		refused(t, "CallArgumentsInvalid")(flow.ParseArguments([]byte(text)))
	}
	a, c := start(t, office), call("run", "{}")
	c.ID = "same"
	a.released(c)
	refused(t, "CallUnknown")(a.propose(c))
}

// "It would give public data" would read as if the data were public.
func TestAGapNamesThePublicAsEverybody(t *testing.T) {
	hr, err := flow.ParseReaders("hr@x.example")
	if err != nil {
		t.Fatal(err)
	}
	gap := flow.Gap{Kind: flow.ContainsGap, Readers: flow.Everybody(), Label: flow.Label{Audience: flow.Only(hr)}}
	var chain flow.Chain
	if got := gap.Describe(chain); got != `it would give everybody data that only "hr@x.example" may read` {
		t.Error(got)
	}
}

// Otherwise an agent could have "yes" and "no" cleaned, read a secret, and send the one that is true.
func TestRewrittenArgumentsHoldWhileTheSanitizerMayTakeTheLabel(t *testing.T) {
	a, yes, no := start(t, office), call("post", `{"text":"yes"}`), call("post", `{"text":"no"}`)
	a.read("hr")
	a.replies["scrub"] = `{"body":"{\"text\":\"yes\"}"}`
	a.mustTake(a.blocked(yes, 1).Offers[0], trajectory.Substituted)
	a.replies["scrub"] = `{"body":"{\"text\":\"no\"}"}`
	a.mustTake(a.blocked(no, 1).Offers[0], trajectory.Substituted)
	a.read("web")
	a.released(yes)
	a.Narrow("a case", flow.Label{Audience: only("legal@x.example")})
	a.blocked(no, 0)
}
