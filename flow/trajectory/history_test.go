package trajectory_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"touba/flow"
	"touba/flow/trajectory"
)

// A move is one random action of an agent. Its numbers choose among the agents, calls and offers that
// exist at the time.
type move struct{ Kind, Who, Which int }

var (
	anyMoves = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
		return move{rapid.IntRange(0, 9).Draw(t, "kind"), rapid.IntRange(0, 3).Draw(t, "who"), rapid.IntRange(0, 119).Draw(t, "which")}
	}), 10, 40)

	officeCalls = []flow.Call{
		call("hr", "{}"), call("web", "{}"), call("inbox", "{}"), to("eve@evil.test"), to("hr@x.example"), call("post", `{"text":"x"}`),
		call("run", "{}"), call("migrate", "{}"), call("verify", "{}"), call("pay", "{}"), spawn,
	}
)

// A simulation plays moves. It tracks what each agent has been shown, independently of the engine.
type simulation struct {
	t       *rapid.T
	family  *trajectory.Family
	agents  []string
	parents map[string]string
	// private and hostile say who has seen the unsanitized record, and the unsanitized web.
	private, hostile map[string]bool
	offers           []trajectory.Offer
	log              strings.Builder
}

func simulate(t *rapid.T, policy *trajectory.Policy, moves []move, restart bool) string {
	s := &simulation{t: t, family: policy.NewFamily("seed", ""), agents: []string{""}, parents: map[string]string{}, private: map[string]bool{}, hostile: map[string]bool{}}
	for _, m := range moves {
		s.play(m)
		if restart {
			data, err := s.family.Snapshot()
			if err == nil {
				s.family, err = policy.Restore(data)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return s.log.String()
}

func (s *simulation) note(result any, err error) {
	data, _ := json.Marshal(result)
	fmt.Fprintln(&s.log, string(data), err)
}

// officeServices answers for the authorities and sanitizers. Data in these tests is a string that
// names what it contains, so a sanitizer removes that word.
func officeServices(q trajectory.Question) string {
	if q.Kind == trajectory.AskAuthority {
		return map[string]string{"boss": approve, "clerk": `{"ruling":"deny"}`}[q.Name]
	}
	var artifact struct{ Body string }
	_ = json.Unmarshal(q.Artifact, &artifact)
	body, _ := json.Marshal(map[string]string{
		"anonymise": strings.ReplaceAll(artifact.Body, "private", ""), "endorse": strings.ReplaceAll(artifact.Body, "hostile", ""), "scrub": `{"text":"scrubbed"}`,
	}[q.Name])
	return `{"body":` + string(body) + `}`
}

func (s *simulation) show(who, data string) {
	s.private[who] = s.private[who] || strings.Contains(data, "private")
	s.hostile[who] = s.hostile[who] || strings.Contains(data, "hostile")
}

func (s *simulation) knowledge(who string) string {
	return map[bool]string{true: "private"}[s.private[who]] + map[bool]string{true: "hostile"}[s.hostile[who]]
}

func (s *simulation) play(m move) {
	who := s.agents[m.Who%len(s.agents)]
	agent := s.family.Trajectory(who)
	switch running := agent.Running(); {
	case m.Kind < 6 || m.Kind == 6 && who == "":
		s.propose(who, officeCalls[m.Which%len(officeCalls)])
		if m.Kind > 0 && s.offers != nil {
			s.take(who, m.Which/len(officeCalls))
		}
	case m.Kind == 6:
		d, err := withAnswers(officeServices, func(a trajectory.Answers) (trajectory.Delivery, error) { return agent.Return(s.knowledge(who), a) })
		s.note(d, err)
		s.show(s.parents[who], d.Value)
	case len(running) > 0:
		r := running[m.Which%len(running)]
		body := map[string]string{"mcp/a/hr": "private", "mcp/a/web": "hostile", "mcp/a/inbox": "private hostile"}[r.Call.Tool]
		outcome := []flow.Outcome{flow.Succeeded, flow.Failed, flow.Indeterminate}[m.Kind-7]
		d, err := withAnswers(officeServices, func(a trajectory.Answers) (trajectory.Delivery, error) {
			return agent.Finish(r.Call.ID, outcome, &body, a)
		})
		s.note(d, err)
		s.show(who, d.Value)
		if d.Kind == flow.AsIs {
			s.show(who, body)
		} else if d.Block != nil && d.Block.Offers != nil {
			s.offers = d.Block.Offers
			s.take(who, m.Which)
		}
	case s.offers != nil:
		s.take(who, m.Which)
	}
}

func (s *simulation) propose(who string, c flow.Call) {
	d, err := withAnswers(officeServices, func(a trajectory.Answers) (trajectory.Decision, error) { return s.family.Trajectory(who).Propose(c, a) })
	s.note(d, err)
	if d.Block != nil {
		s.offers = d.Block.Offers
		return
	}
	arguments, _ := c.Arguments.MarshalJSON()
	if s.private[who] && (bytes.Contains(arguments, []byte("eve@")) || bytes.Contains(arguments, []byte(`"x"`))) || s.hostile[who] && c.Tool == "mcp/a/run" {
		s.t.Fatalf("%q has seen %s data, and %s %s is released:\n%s", who, s.knowledge(who), c.Tool, arguments, &s.log)
	}
	if d.Release != nil && d.Release.Spawn {
		id := fmt.Sprint("child", len(s.agents))
		if _, err := s.family.StartChild(d.Release.Call.ID, id); err != nil {
			s.t.Fatal(err)
		}
		s.agents, s.parents[id] = append(s.agents, id), who
		s.show(id, s.knowledge(who))
	}
}

func (s *simulation) take(who string, which int) {
	declared := []*trajectory.Declaration{{}, {Trust: "suspicious"}, {Audience: []string{"hr@x.example"}}}[which%3]
	taken, err := withAnswers(officeServices, func(a trajectory.Answers) (trajectory.Taken, error) {
		return s.family.Trajectory(who).Take(s.offers[which%len(s.offers)].ID, declared, a)
	})
	s.note(taken, err)
	s.show(who, taken.Value)
	if taken.Kind == trajectory.Authorized || taken.Kind == trajectory.Substituted {
		s.propose(who, taken.Call)
	}
}

// Whatever agents and their children do, an agent that has seen the record cannot send it outside, and
// one that has seen the web cannot run a command. A second family, which is stored and restored after
// every move, makes the same decisions.
func TestRandomHistoriesAreSafeAndRepeat(t *testing.T) {
	policy := load(t, office)
	rapid.Check(t, func(t *rapid.T) {
		moves := anyMoves.Draw(t, "moves")
		if first, second := simulate(t, policy, moves, false), simulate(t, policy, moves, true); first != second {
			t.Fatalf("in memory:\n%s\nrestored:\n%s", first, second)
		}
	})
}

func TestStateDoesNotGrowWithAge(t *testing.T) {
	a := start(t, office)
	a.read("hr")
	size := func(calls int) int {
		for i := range calls {
			a.finished(a.released(to("hr@x.example")), flow.Succeeded, "", flow.AsIs)
			a.blocked(to(fmt.Sprint(i, "@evil.test")), 0)
			a.blocked(call("web", fmt.Sprintf(`{"n":"%06d"}`, i)), 1)
		}
		data, _ := a.family.Snapshot()
		return len(data)
	}
	if young, old := size(100), size(5000); old > young+10 {
		t.Errorf("the state grew from %d to %d bytes", young, old)
	}
}

func TestRestoreUnderAnotherPolicy(t *testing.T) {
	a, pay := start(t, office), call("pay", "{}")
	a.read("hr")
	a.replies["clerk"] = approve
	a.mustTake(a.blocked(pay, 2).Offers[0], trajectory.Authorized)
	data, _ := a.family.Snapshot()

	family, err := load(t, "# changed"+office).Restore(data)
	if err != nil {
		t.Fatal(err)
	}
	a.Trajectory = family.Root()
	a.hasLabel(`trusted, for "hr@x.example"`)
	a.blocked(pay, 2)

	refused(t, "FlowStateInvalid")(load(t, `trust_chain = ["suspicious", "trusted", "signed"]`+office).Restore(data))
	policy := load(t, office)
	for _, damaged := range [][]byte{nil, []byte("{}"), data[:len(data)/2], bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1),
		bytes.Replace(data, []byte(`"clerk"`), []byte(`"other"`), 1)} {
		refused(t, "FlowStateInvalid")(policy.Restore(damaged))
	}
}

// The sample was written by an earlier build, and must not be regenerated.
func TestRestoreVersion1(t *testing.T) {
	data, err := os.ReadFile("testdata/snapshot-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	family, err := load(t, office).Restore(data)
	if err != nil {
		t.Fatal(err)
	}
	root := &agent{Trajectory: family.Root(), t: t, family: family}
	root.hasLabel(`trusted, for "hr@x.example"`)
	// The migration may run only once, and one of the two authorities has denied this payment.
	root.blocked(call("migrate", "{}"), 0)
	root.blocked(call("pay", `{"memo":"<a&b>","sum":1.50}`), 1)
	root.blocked(call("pay", `{"memo":"another"}`), 2)

	child := &agent{Trajectory: family.Trajectory("c"), t: t, family: family}
	child.returns("10", flow.Withheld)
	child.returns("9", flow.AsIs)
}
