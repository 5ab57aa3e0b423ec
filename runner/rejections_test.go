package runner_test

import (
	"fmt"
	"strings"
	"testing"
)

// In each branch a person is asked, and then a word is written twice. One that says "late" expires at once.
const asking = `module asking

import tool Write from desk

skill AskThenWrite
    takes word as Text
    gives Text
    uses Write
    do
        if word == "late"
            human.approve
                with context as word
                with timeout_ms as 1
                into never
                on rejected
                    give "no"
        human.approve
            with context as word
            into verdict
            BRANCH
        Write
            with word as word
            into done
        Write
            with word as "after " ++ word
            into again
        give done

skill Each
    takes words as List of Text
    gives List of Text
    uses AskThenWrite
    do
        parallel AskThenWrite
            each word in words
            with word as word
            max_concurrency 1
            max_items 3
            into done
        give done

strategy Groups
    takes groups as List of List of Text
    uses Each
    do
        parallel Each
            each words in groups
            with words as words
            max_concurrency 1
            max_items 3
            into done
`

func (p *project) askInGroups(branch, groups string) []request {
	p.write("src/asking.tb", strings.Replace(asking, "BRANCH", strings.ReplaceAll(branch, "\n", "\n                "), 1))
	return p.begin("run", "--entry", "Groups", "--input", "groups="+groups).ends(3, "human_approval_pending").Requests
}

func TestARejectedStatementAndALostOutcome(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		branch, reason, log string
		status, waiting     int
	}{
		"no branch":           {"", "human_approval_rejected", "Write hold\n", 4, 1},
		"the other branch":    {"on expired\ngive \"late\"", "human_approval_rejected", "Write hold\n", 4, 1},
		"a branch that stops": {"on rejected\nstop", "explicit_stop", "Write hold\nWrite after hold\n", 4, 1},
		"a branch that gives": {"on rejected\ngive \"no\"", "human_approval_pending", "Write hold\nWrite after hold\n", 3, 3},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.holdWrites()
			asked := p.askInGroups(c.branch, `[["hold", "b", "c"], ["d"]]`)
			run := p.begin("resume", "last", "--request", asked[0].ID, "--approve")
			p.untilLogged("hold")
			p.check(run.Process.Kill())
			run.outcome()
			p.write("out/go", "")
			p.begin("resume", "last").ends(3, "unknown_outcome_pending")

			left := p.begin("resume", "last", "--request", asked[1].ID, "--reject").ends(3, "unknown_outcome_pending").Requests
			p.same("the requests that wait", len(left), c.waiting)
			p.begin("resume", "last", "--request", left[0].ID, "--answer", "written").ends(c.status, c.reason)
			p.same("log", p.read("out/log"), c.log)
		})
	}
}

func TestNoCallFollowsAnExpiredStatement(t *testing.T) {
	p := newProject(t)
	asked := p.askInGroups("", `[["a", "late"]]`)
	p.begin("resume", "last", "--request", asked[0].ID, "--approve").ends(4, "human_approval_expired")
	p.same("log", p.read("out/log"), "")
}

const delegating = `module delegating

import strategy Delegate from desk

strategy DelegateEach
    takes plans as List of Text
    uses Delegate
    do
        parallel Delegate
            each plan in plans
            with plan as plan
            max_concurrency 1
            max_items 2
            into verdicts
`

func TestNoModelIsAskedAfterARejectedReview(t *testing.T) {
	p := newProject(t)
	p.holdWrites()
	p.write("src/delegating.tb", delegating)
	const review = `[{"action": "request_human_review", "review_prompt": "Go on?"}]`
	const write = `[{"target_ref": "tool:desk/Write", "arguments": ["hold"]}, {"target_ref": "tool:desk/Write", "arguments": ["more"]}]`
	run := p.begin("run", "--entry", "DelegateEach", "--input", fmt.Sprintf("plans=[%q, %q]", review, write))
	p.untilLogged("hold")
	p.check(run.Process.Kill())
	run.outcome()
	asked := p.begin("resume", "last").ends(3, "human_approval_pending").Requests
	p.begin("resume", "last", "--request", asked[0].ID, "--reject").ends(3, "unknown_outcome_pending")
	p.begin("resume", "last", "--answer", "written").ends(4, "human_approval_rejected")
	p.same("replies of the model", len(p.events("last", "agent_decision_provider_returned")), 2)
	p.same("log", p.read("out/log"), "Write hold\n")
}
