package runner_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"touba/manifest"
	"touba/runner"
)

const payments = `module payments

import tool Write, Pay from desk

strategy PayEach
    takes words as List of Text
    uses Pay
    do
        parallel Pay
            each word in words
            with word as word
            max_concurrency 3
            max_items 3
            into done

strategy PayThenWrite
    takes word as Text
    uses Pay
    uses Write
    do
        Pay
            with word as word
            into first
        Write
            with word as "after"
            into second
`

// withPayments adds that program, and holds a payment as [project.holdWrites] holds a write.
func (p *project) withPayments() *project {
	p.write("src/payments.tb", payments)
	p.edit("handlers/tools.py", `if tool == "Peek":`, `while tool == "Pay" and word.startswith("hold") and not os.path.exists("out/go"):
    __import__("time").sleep(0.01)
if tool == "Peek":`)
	p.edit("touba.manifest.json", `"retry_mode": "none"},`, `"retry_mode": "none"}, "timeout_ms": 600000,`)
	return p
}

// crashInFirstPayment approves the first of the payments, and kills touba while it is made.
func (p *project) crashInFirstPayment(words string) outcome {
	o := p.begin("run", "--entry", "PayEach", "--input", "words="+words).ends(3, "human_approval_pending")
	c := p.begin("resume", o.Run, "--request", o.Requests[0].ID, "--approve")
	p.untilLogged("hold")
	p.check(c.Process.Kill())
	c.outcome()
	p.write("out/go", "")
	return o
}

func TestAnInterruptedRunTakesNoDecision(t *testing.T) {
	p := newProject(t).withPayments()
	first := p.crashInFirstPayment(`["hold", "b"]`)
	p.begin("resume", "last", "--approve").ends(1, "UnknownApprovalReference")
	p.same("log", p.read("out/log"), "Pay hold\n")

	o := p.begin("resume", "last").ends(3, "unknown_outcome_pending")
	p.same("the request that still waits", o.Requests[1].ID, first.Requests[1].ID)
	p.begin("resume", "last", "--request", o.Requests[0].ID, "--answer", "paid").ends(3, "human_approval_pending")
	p.begin("resume", "last", "--approve").ends(0, "completed")
	p.same("log", p.read("out/log"), "Pay hold\nPay b\n")
}

func TestADecisionWithoutAnIDDoesNotApplyToALaterRequest(t *testing.T) {
	p := newProject(t).withPayments()
	o := p.begin("run", "--entry", "PayEach", "--input", `words=["a", "b"]`).ends(3, "human_approval_pending")
	outdated := &runner.Decision{Reject: true, MadeAt: time.Now()}
	p.begin("resume", o.Run, "--request", o.Requests[0].ID, "--approve").ends(3, "human_approval_pending")
	r := runner.Resume(t.Context(), runner.ResumeOptions{Layout: manifest.Layout{Dir: p.dir}, Run: o.Run, Decision: outdated})
	p.same("reason", r.Reason, "HumanApprovalCheckpointAlreadyConsumed")
	p.begin("resume", o.Run, "--approve").ends(0, "completed")
}

func TestNoCallFollowsARejectedOne(t *testing.T) {
	p := newProject(t).withPayments()
	p.crashInFirstPayment(`["hold", "b", "c"]`)
	asked := p.begin("resume", "last").ends(3, "unknown_outcome_pending").Requests
	o := p.begin("resume", "last", "--request", asked[1].ID, "--reject").ends(3, "unknown_outcome_pending")
	p.same("the requests that wait", o.Requests, asked[:1])
	p.begin("resume", "last", "--request", asked[0].ID, "--approve").ends(4, "human_approval_rejected")
	p.same("log", p.read("out/log"), "Pay hold\n")
}

func TestABlankRequestIDIsRefused(t *testing.T) {
	p := newProject(t)
	o := p.begin("run", "--entry", "Pay", "--input", "word=ten").ends(3, "human_approval_pending")
	p.begin("resume", o.Run, "--request", "", "--approve").ends(2, "ArgumentsInvalid")
	p.begin("resume", o.Run, "--request", o.Requests[0].ID, "--approve").ends(0, "completed")
}

func TestARunKeepsTheDemandsOfAResume(t *testing.T) {
	p := newProject(t).withPayments()
	p.must("lock", "keygen")
	p.must("lock", "create")
	p.must("lock", "review", "--approve")
	p.must("lock", "sign", "--key", ".touba/lock.key")
	p.must("lock", "keygen", "--private", ".touba/other.key", "--public", "other.pub")
	for _, flags := range [][]string{nil, {"--require-review"}} {
		o := p.begin(append([]string{"run", "--entry", "PayEach", "--input", `words=["a", "b"]`}, flags...)...).ends(3, "human_approval_pending")
		p.begin("resume", o.Run, "--request", o.Requests[0].ID, "--approve", "--key", "touba.lock.pub").ends(3, "human_approval_pending")
		p.same("the signature in the trace", p.events(o.Run, "run_resumed")[0]["lock_signature"], "checked")

		p.check(os.Rename(p.path("touba.lock.sigstore.json"), p.path("aside")))
		p.begin("resume", o.Run, "--approve").ends(1, "SupplyChainAdmissionRefused")
		p.must("lock", "sign", "--key", ".touba/other.key")
		p.begin("resume", o.Run, "--approve", "--key", "other.pub").ends(1, "SupplyChainAdmissionRefused")
		p.check(os.Rename(p.path("aside"), p.path("touba.lock.sigstore.json")))
		p.begin("resume", o.Run, "--approve", "--key", "other.pub").ends(1, "SupplyChainAdmissionRefused")
		p.begin("resume", o.Run, "--approve", "--key", p.path("touba.lock.pub")).ends(0, "completed")
	}
}

const telling = `module telling

import tool Write from desk

skill Instead
    gives Text
    uses Write
    do
        Write
            with word as "instead"
            into done
        give done

skill Tell
    takes start as Text
    gives Text
    uses Write
    uses Instead
    do
        TELL as start ++ "_9174"
        Write
            with word as "told"
            into done
        give done
    on failure authority
        fallback Instead

strategy TellThenAsk
    takes start as Text
    uses Tell
    do
        Tell
            with start as start
            into done
        ask
            with prompt as "more?"
            into more
`

func TestAReplayTakesTheSamePathAfterASecretChanges(t *testing.T) {
	t.Parallel()
	const show, ask, other = "show\n            with message", "ask\n            into answer\n            with prompt", "another-key-0123"
	for name, c := range map[string]struct{ statement, before, after, log string }{
		"a message that was refused": {show, shopKey, other, "Write instead\n"},
		"a message that was shown":   {show, other, shopKey, "Write told\n"},
		"a prompt that was refused":  {ask, shopKey, other, "Write instead\n"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.write("src/telling.tb", strings.Replace(telling, "TELL", c.statement, 1))
			p.env = append(p.env, "SHOP_KEY="+c.before)
			p.begin("run", "--entry", "TellThenAsk", "--input", "start="+strings.TrimSuffix(shopKey, "_9174")).ends(3, "user_input_pending")
			p.env = append(p.env, "SHOP_KEY="+c.after)
			o := p.begin("resume", "last", "--answer", "no").ends(0, "completed")
			p.same("log", p.read("out/log"), c.log)
			p.same("the secret is printed", strings.Contains(o.printed, shopKey), false)
		})
	}
}

func TestEachMessageIsScreenedOnItsOwn(t *testing.T) {
	p := newProject(t)
	const show = "        show\n            with message as start ++ \"_9174\"\n"
	p.write("src/twice.tb", "module twice\n\nstrategy Twice\n    takes start as Text\n    do\n"+show+
		"        ask\n            with prompt as \"more?\"\n            into more\n"+show)
	for key, want := range map[string]string{"another-key-0123": "completed", shopKey: "SecretValueInUserInteraction"} {
		p.env = append(p.env, "SHOP_KEY=the-first-key")
		p.begin("run", "--entry", "Twice", "--input", "start="+strings.TrimSuffix(shopKey, "_9174")).ends(3, "user_input_pending")
		p.env = append(p.env, "SHOP_KEY="+key)
		p.same("reason", p.begin("resume", "last", "--answer", "yes").outcome().Reason, want)
	}
}

func TestALowerLimitStopsTheCallThatWaits(t *testing.T) {
	p := newProject(t)
	p.begin("run", "--entry", "Pay", "--input", "word=none").ends(3, "human_approval_pending")
	p.begin("resume", "last", "--approve", "--max-tool-calls", "0").ends(1, "ToolCallBudgetExceeded")
	p.begin("run", "--entry", "Pay", "--input", "word=one").ends(3, "human_approval_pending")
	p.begin("resume", "last", "--approve", "--max-tool-calls", "1").ends(0, "completed")
	p.same("log", p.read("out/log"), "Pay one\n")
}
