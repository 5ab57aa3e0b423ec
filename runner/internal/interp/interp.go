// Package interp executes AIR.
//
// [Link] turns each body into closures, and each name into a slot of a frame,
// so nothing is looked up while a program runs. Values know their types, and
// each is checked where it is stored or passed, so edited AIR fails cleanly.
//
// Execution is deterministic. All that is not (tools, people, time) comes
// through [Host], with a path that names the statement, the loop passes and the
// parallel branch that led there, whatever the order in time. To resume a run is
// to execute it again, against a host that has those answers in its journal.
package interp

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"touba/air"
	"touba/flow"
	"touba/gate"
	"touba/gate/provider"
	"touba/internal/diag"
	"touba/internal/value"
	"touba/manifest"
	"touba/trace"
	"touba/trace/event"
)

// A Host is the world outside a program. It is safe for concurrent use. On a
// replay it answers from its journal, by path, and does nothing twice.
type Host interface {
	CallTool(context.Context, *gate.Call) (gate.Outcome, error)
	// Provider returns nil for an agent that has none.
	Provider(agent air.Ref) *manifest.Provider
	// Decide makes one attempt, after the given wait. It returns [ErrReplyLost]
	// if an earlier process made this attempt and died.
	Decide(ctx context.Context, c *gate.Consultation, wait time.Duration) (*provider.Reply, error)
	// Ask and Approve return a [*Pause] if nobody has answered yet.
	Ask(Question) (value.Text, error)
	Approve(Question) (*value.Record, error)
	// Screen refuses a message that a person must not be shown.
	Screen(Message) error
	// Show takes each message, in order.
	Show(Message)
	Record(trace.Draft)
	// Remember puts an entry in the journal, which a later [Program.Run] is given.
	Remember(key string, entry any)
	// ActiveTime returns how long the run has been going, without its pauses.
	ActiveTime() time.Duration
}

// A Message is the text of a `show`, and the path of that statement.
type Message struct{ Path, Text string }

// A Question is an `ask` or an approval.
type Question struct {
	Site trace.Site
	Path string
	// Subject is the prompt, or the context of an approval.
	Subject value.Value
	// Policy and Timeout belong to an approval. A Timeout of zero is none.
	Policy  *air.Approval
	Timeout time.Duration
	// Handled holds the decisions for which the approval has an `on` branch.
	Handled []string
}

// Limits bounds one run.
type Limits struct {
	Budgets        air.Limits
	LoopIterations int
	CallDepth      int
	// AgentSteps bounds the selections and the reviews of one invocation of an agent.
	AgentSteps int
}

// A Start is what one execution begins with.
type Start struct {
	RunID string
	// Salt goes into identifiers, so that they tell nothing of what ran before.
	Salt string
	// Directory holds the members of audiences.
	Directory *flow.Directory
	Entry     air.Ref
	// Args holds a value for each of the entry's parameters.
	Args   []value.Value
	Limits Limits
	// Journal holds what earlier executions of the run remembered.
	Journal trace.Journal
	// CatalogueFirst shows a provider the capabilities at once, without a summary before them.
	CatalogueFirst bool
}

// A Program is AIR that is ready to run, any number of times.
type Program struct {
	source     *air.Program
	types      value.Types
	procedures map[air.Ref]*procedure
	// checked says that the program is flow-checked, so that its values have marks.
	checked bool
}

// A procedure is a linked callable. Its parameters take the first slots of its frame.
type procedure struct {
	*air.Callable
	kind    air.Kind
	site    site
	slots   int
	body    block
	rescues map[Family]action
}

// A site is a declaration or a statement.
type site struct {
	owner air.Ref
	node  int
	place diag.Place
}

func (s site) traced() trace.Site {
	return trace.Site{Owner: s.owner, Node: s.node, Source: s.place.String()}
}

// Link prepares a program that [air.Load] has accepted.
func Link(source *air.Program) *Program {
	p := &Program{source, source.TypeIndex(), make(map[air.Ref]*procedure, len(source.Callables)), source.FlowChecked()}
	for _, c := range source.Callables {
		p.procedures[c.Ref] = &procedure{Callable: c, kind: c.Ref.Kind(), site: p.siteOf(c, 0, c.At)}
	}
	for _, proc := range p.procedures {
		linkBody(p, proc)
	}
	return p
}

func (p *Program) siteOf(owner *air.Callable, node int, at air.Pos) site {
	return site{owner.Ref, node, diag.Place{File: p.source.Module(owner.Ref.Module()).File, Line: at[0], Column: at[1]}}
}

// Site returns where a callable is declared.
func (p *Program) Site(ref air.Ref) trace.Site { return p.procedures[ref].site.traced() }

// A run is the state that all frames of one execution share.
type run struct {
	*Program
	ctx  context.Context
	host Host
	Start
	meters
	shown    atomic.Int64
	branches atomic.Int64
	// alarm is set once the run is told to stop or its time is up. It is cheap enough to read at each operation.
	alarm atomic.Bool
}

// A result is a value with its mark.
type result struct {
	value.Value
	mark *mark
}

// arguments holds a value and a mark for each parameter. A nil value is none.
type arguments struct {
	values []value.Value
	marks  []*mark
}

// A frame is one invocation. Only one goroutine uses it at a time.
type frame struct {
	*run
	// proc is nil in the frame from which the entry is called.
	proc  *procedure
	slots []value.Value
	// last is the value that the body gave, or else the one that it produced last.
	last  result
	depth int
	labels

	path   string
	passes []int
	// held collects the messages of a parallel branch, and is nil outside one.
	held *[]Message
	// guard belongs to the nearest skill with `on failure`, if any.
	guard *guard
	// agent is the innermost invocation of an agent, if any.
	agent  *invocation
	strand *strand
}

// pathTo names a statement of this frame, on the present pass of each loop around it.
func (f *frame) pathTo(node int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s/%d", f.path, node)
	for _, pass := range f.passes {
		b.WriteString("." + strconv.Itoa(pass))
	}
	return b.String()
}

func (f *frame) record(at site, path string, data event.Data) {
	f.host.Record(trace.NewEvent(at.traced(), data.In(event.Call{Path: path})))
}

// An Execution is what a run produced, whether or not it finished.
type Execution struct {
	// Value is nil if the entry gave none.
	Value value.Value
	Used  map[air.Budget]int64
}

// Run calls the entry. The error is a [*Failure], a [*Stop], a [*Pause] or the cause of ctx.
func (p *Program) Run(ctx context.Context, host Host, start Start) (Execution, error) {
	r := &run{Program: p, ctx: ctx, host: host, Start: start}
	r.meters.set(start.Limits.Budgets, start.Journal)
	f, proc := &frame{run: r, strand: r.newStrand("")}, p.procedures[start.Entry]
	defer f.saveStrand()
	defer r.setAlarm()()

	var gave result
	marks, err := p.inputMarks(proc, start.Args)
	if err == nil {
		err = f.admit(proc, proc.site, false)
	}
	if err == nil {
		gave, err = f.invoke(proc, arguments{start.Args, marks}, proc.site, "")
	}
	return Execution{gave.Value, r.used()}, f.failed(err, proc.site)
}
