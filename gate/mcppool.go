package gate

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/mcpdef"
	"touba/manifest"
	"touba/trace/event"
)

// A serverPool holds a gate's running MCP servers. Tools share a process only
// if they have the same grants and secrets, so none gains by another's.
type serverPool struct {
	mu     sync.Mutex
	slots  map[string]*slot
	closed bool
	// temporaryHomes is set before any server starts.
	temporaryHomes bool
}

// A slot holds the one process, if any, of a server under one set of grants.
type slot struct {
	// turn is held to read or change the other fields.
	turn    chan struct{}
	running *server
	// life ends when the gate closes, which ends any turn. It never changes.
	life  context.Context
	end   context.CancelFunc
	offer *Offer
}

// Close ends the gate's MCP servers, and returns when none is left. No other starts afterwards.
func (g *Gate) Close() {
	pool := &g.servers
	pool.mu.Lock()
	slots := pool.slots
	pool.slots, pool.closed = nil, true
	pool.mu.Unlock()
	for _, slot := range slots {
		slot.end()
		slot.turn <- struct{}{}
		if slot.running != nil {
			slot.running.stop()
		}
		<-slot.turn
	}
}

// serverAsTool stands for a server where no tool declares what it requires. It has all that it is granted.
func (g *Gate) serverAsTool(name string) *air.Callable {
	ref := manifest.ServerRef(name)
	b := g.Manifest.Processes[ref]
	return &air.Callable{Ref: ref, Requires: b.Grants, Secrets: b.Secrets}
}

func (p *passage) slotKey() string {
	return fmt.Sprint(p.binding.Handler.Server, slices.Sorted(slices.Values(p.binding.Effective(p.Tool.Requires))), slices.Sorted(slices.Values(p.Tool.Secrets)))
}

// takeSlot returns the slot of the passage's server and grants. The caller ends its turn.
func (p *passage) takeSlot(ctx context.Context) (*slot, error) {
	key := p.slotKey()
	pool := &p.servers
	pool.mu.Lock()
	if pool.slots == nil {
		pool.slots = map[string]*slot{}
	}
	s := pool.slots[key]
	if s == nil {
		s = &slot{turn: make(chan struct{}, 1)}
		s.life, s.end = context.WithCancel(context.Background())
		pool.slots[key] = s
	}
	pool.mu.Unlock()
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.closed {
		<-s.turn
		return nil, diag.Errorf(errcode.McpServerUnavailable, "the MCP server %s is not started, because touba is stopping", p.binding.Handler.Server).Hintf("try again")
	}
	return s, nil
}

// findServer returns a running process that holds the secrets as they are now,
// with its definitions compared anew if it has just started or announced a change.
func (p *passage) findServer(ctx context.Context) (*server, *Offer, error) {
	env, err := p.environment()
	if err != nil {
		return nil, nil, err
	}
	slot, err := p.takeSlot(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() { <-slot.turn }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(slot.life, cancel)()
	// A server that still sees the old contents of a file would give wrong answers, so it starts again once it is idle.
	if s := slot.running; s != nil && (s.gone.Load() || s.busy.Load() == 0 && s.process.Outdated() ||
		!slices.Equal(slices.Sorted(slices.Values(s.env)), slices.Sorted(slices.Values(env)))) {
		s.stop()
		slot.running = nil
	}
	if slot.running == nil {
		if slot.running, err = p.startServer(ctx, env); err != nil {
			return nil, nil, err
		}
	}
	s := slot.running
	if !s.stale.Swap(false) {
		return s, slot.offer, nil
	}
	live, err := s.survey(ctx)
	if err != nil {
		s.stale.Store(true)
		return nil, nil, err
	}
	pinned, locked := p.Snapshots.Definitions(s.name())
	if !locked && slot.offer != nil {
		pinned = slot.offer.Pinned
	} else if !locked {
		pinned = live
	}
	slot.offer = &Offer{server: s.name(), Pinned: pinned, differences: mcpdef.Compare(pinned, live)}
	if n := len(slot.offer.differences); n > 0 {
		s.as.record(event.MCPDefinitionsDiffer.With(event.Differences{Count: n}))
	}
	return s, slot.offer, nil
}

// Survey starts an MCP server in the sandbox, unless it runs, and returns what it may be asked for.
func (g *Gate) Survey(ctx context.Context, name string) (*Offer, error) {
	_, offer, err := g.serverPassage(name).reachServer(ctx)
	return offer, err
}

func (g *Gate) serverPassage(name string) *passage {
	as := g.serverAsTool(name)
	return &passage{Gate: g, Call: &Call{Tool: as}, binding: g.Manifest.Processes[as.Ref]}
}

// reachServer is findServer with the checks that a tool's call has passed by then. A secret that is revoked ends the process that holds it.
func (p *passage) reachServer(ctx context.Context) (*server, *Offer, error) {
	if err := p.resolveSecrets(); err != nil {
		if slot, stopped := p.takeSlot(ctx); stopped == nil {
			if slot.running != nil {
				slot.running.stop()
			}
			<-slot.turn
		}
		return nil, nil, err
	}
	if err := p.findPolicy(ctx); err != nil {
		return nil, nil, err
	}
	if err := p.checkArgumentsForSecrets(ctx); err != nil {
		return nil, nil, err
	}
	return p.findServer(ctx)
}
