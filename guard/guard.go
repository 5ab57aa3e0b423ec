// Package guard puts a flow policy in front of an agent that is not written in .tb.
//
// A host asks before each call, and again before the agent sees the result:
//
//	config, err := appa.Load("appa.toml", nil)
//	g, err := guard.Open(guard.Policy{Config: config}, guard.Options{State: ".touba"})
//	agent := g.Trajectory("session-1")
//	decision, err := agent.Propose(ctx, call)
//
// Every answer is on the disk before it is returned, so a guard that is opened
// on the same folder after a crash has the same labels. An error is a refusal:
// the call must not run, and the result must not be shown.
//
// The guard decides, and the host enforces. It cannot see a call that the host
// does not propose, and it confines no tool.
package guard

import (
	"container/list"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"touba/flow/appa"
	"touba/gate/consult"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox"
	"touba/secrets"
	"touba/trace"
)

// A Policy is a loaded appa.toml, with what its outside parts need. A part
// gives no answer if the field that it needs is nil.
type Policy struct {
	Config *appa.Config
	// Provenance says what vouches for the policy, such as a lock. It goes into a
	// trajectory's trace before the first step that this guard takes under the policy.
	Provenance trace.Payload
	// Vault holds the secrets that are masked in the log and in what models are asked, and are encrypted in the state.
	Vault *secrets.Vault
	// Run runs the command of a part to its end, in a sandbox.
	Run func(context.Context, appa.Service, sandbox.Call) (*sandbox.Result, error)
	// Release is called once, when the guard has no more use for the policy.
	Release func()
}

// Options say where a guard keeps its state, and how it decides.
type Options struct {
	// State is the folder of the trace store. It is made if it is absent, and closed to other accounts.
	State string
	// AcceptNarrowing takes a plain acceptance on the agent's behalf.
	AcceptNarrowing bool
	// Observe logs what would be blocked, and lets it pass.
	Observe bool
	// KillSwitch, unless nil, refuses every call and remedy while it returns true, also while observing.
	KillSwitch func() bool
	// Notify, unless nil, gets each event once it is durable. It must not call the guard.
	Notify func(runID string, e trace.Event)

	// idle is how long an unused trajectory stays in memory. Zero means five minutes.
	idle time.Duration
}

// A Guard decides for any number of trajectories. It is safe for concurrent
// use, and several processes may share one state folder.
type Guard struct {
	options Options
	store   *trace.Store
	// work counts the policies that wait for their last operation.
	work sync.WaitGroup

	mu sync.Mutex
	// rules is nil once the guard is closed.
	rules    *rules
	families map[string]*family
	// unused lists the families that no operation holds, longest idle first.
	unused  list.List
	sweeper *time.Timer
}

// rules are a policy in force.
type rules struct {
	Policy
	client *consult.Client
	users  sync.WaitGroup
}

func newRules(p Policy) *rules {
	return &rules{Policy: p, client: consult.New(&p.Config.Externals, consult.Options{Run: p.Run, Vault: p.Vault})}
}

func (p Policy) release() {
	if p.Release != nil {
		p.Release()
	}
}

// Open starts a guard. It takes over the policy, and releases it if it fails.
func Open(policy Policy, options Options) (*Guard, error) {
	if policy.Config == nil || options.State == "" {
		policy.release()
		return nil, diag.Errorf(errcode.GuardFailed, "a guard needs a policy and a state folder").Hintf("set Policy.Config and Options.State")
	}
	_ = os.MkdirAll(filepath.Dir(filepath.Clean(options.State)), 0o700) // Opening the store says what is wrong.
	store, err := trace.Open(options.State)
	if err != nil {
		policy.release()
		return nil, err
	}
	if options.idle <= 0 {
		options.idle = 5 * time.Minute
	}
	g := &Guard{options: options, store: store, rules: newRules(policy), families: map[string]*family{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sweeper = time.AfterFunc(options.idle, g.sweep)
	return g, nil
}

// Config returns the policy in force, or nil once the guard is closed.
func (g *Guard) Config() *appa.Config {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rules == nil {
		return nil
	}
	return g.rules.Config
}

// Reload puts another policy in force. Trajectories keep their labels, effects
// and denials, and lose their offers and approvals if its digest is another.
// After an error the old policy stands, and the new one is released.
func (g *Guard) Reload(policy Policy) (err error) {
	g.mu.Lock()
	switch {
	case g.rules == nil:
		err = errClosed()
	case policy.Config == nil:
		err = diag.Errorf(errcode.GuardReloadRefused, "there is no policy to load").Hintf("set Policy.Config")
	case !slices.Equal(policy.Config.Policy.Chain.Names(), g.rules.Config.Policy.Chain.Names()):
		err = diag.Errorf(errcode.GuardReloadRefused, "the new policy has other ranks of trust than the labels in use, which have %q", g.rules.Config.Policy.Chain.Names()).
			Hintf("keep the ranks, or restart the guard and start new sessions")
	default:
		g.replace(newRules(policy))
	}
	g.mu.Unlock()
	if err != nil {
		policy.release()
	}
	return err
}

// replace releases the present policy once the operations that use it have ended.
func (g *Guard) replace(next *rules) {
	old := g.rules
	g.rules = next
	g.work.Go(func() {
		old.users.Wait()
		old.release()
	})
}

// Close waits for the operations under way, and closes the store.
func (g *Guard) Close() error {
	g.mu.Lock()
	if g.rules == nil {
		g.mu.Unlock()
		return nil
	}
	g.replace(nil)
	g.sweeper.Stop()
	g.mu.Unlock()
	g.work.Wait()
	return g.store.Close()
}

func errClosed() error {
	return diag.Errorf(errcode.GuardClosed, "the guard is shutting down").Hintf("try again once it has restarted")
}
