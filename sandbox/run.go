package sandbox

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox/internal/wire"
)

// Check returns the refusal that [Run] would give before it starts any process.
func Check(p Policy) error {
	l, err := prepare(p, true)
	if err == nil {
		l.cell.close()
	}
	return err
}

// Run starts the policy's command and waits until its whole tree has ended.
// An error means that the command never started. If ctx ends first, that error
// is its cause; if ctx ends later, the result's Ending is [Cancelled].
func Run(ctx context.Context, p Policy, call Call) (*Result, error) {
	stdout, stderr := newCapture(call.MaxOutput), newCapture(call.MaxOutput)
	proc, err := begin(ctx, p, call, streams{bytes.NewReader(call.Stdin), stdout, stderr})
	if err != nil {
		return nil, err
	}
	result, err := proc.wait(ctx, stdout.full, stderr.full)
	if err == nil {
		result.Stdout, result.Stderr = stdout.data, stderr.data
	}
	return result, err
}

// A Process is a command that goes on running, such as a server. Whoever starts it closes both its pipes.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	cell cell
	stop context.CancelFunc
	// cancelled is closed when the process is told to end.
	cancelled <-chan struct{}
	done      chan struct{}
	result    *Result
	err       error
}

// Start is [Run] for a process whose input and output are streams, with no
// bound on their length. The process ends when ctx does, at the latest.
func Start(ctx context.Context, p Policy, call Call) (*Process, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, cannotStart(err)
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, cannotStart(err)
	}
	defer theirOut.Close()

	stderr := &capture{limit: call.MaxOutput}
	proc, err := begin(ctx, p, call, streams{theirIn, theirOut, stderr})
	if err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	started := &Process{Stdin: stdin, Stdout: stdout, cell: proc.cell, stop: stop, cancelled: ctx.Done(), done: make(chan struct{})}
	go func() {
		defer close(started.done)
		defer stop()
		if started.result, started.err = proc.wait(ctx, nil, nil); started.err == nil {
			started.result.Stderr = stderr.data
		}
	}()
	return started, nil
}

// Wait returns when the whole tree has ended. An error means that the command could not be executed.
func (p *Process) Wait() (*Result, error) {
	<-p.done
	return p.result, p.err
}

// Outdated reports whether the host has replaced a file that is mounted by itself, whose old contents the process still sees.
func (p *Process) Outdated() bool { return p.cell.outdated() }

// Stop kills the whole tree, and returns when none of it is left.
func (p *Process) Stop() {
	p.stop()
	<-p.done
}

// begin puts the policy in force, asks the caller a last time, and lets the command start.
func begin(ctx context.Context, p Policy, call Call, s streams) (*process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	l, err := prepare(p, false)
	if err != nil {
		return nil, err
	}
	env := call.Env
	if !slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "TZ=") }) {
		env = slices.Concat(env, l.zoneEnv)
	}
	l.plan.Env = append(wire.Convert[wire.Text](env), l.plan.Env...)
	proc, err := spawn(l, call, s)
	if err != nil {
		l.cell.close()
		return nil, err
	}

	enforcement, listeners, err := proc.awaitReady(ctx)
	if err == nil {
		proc.proxy = serveProxy(p, call, listeners, l.password)
		err = p.Limits.withDefaults().check(enforcement.Limits)
	}
	if err == nil && call.Ready != nil {
		err = call.Ready(enforcement)
	}
	if err == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		err = proc.release()
	}
	if err != nil {
		proc.end()
		proc.close()
		return nil, err
	}
	return proc, nil
}

// A launch is all that is needed to start one process. Making it starts none.
type launch struct {
	cmd  *exec.Cmd
	plan wire.Plan
	cell cell
	// zoneEnv names the operator's time zone. A TZ of the call's own takes its place.
	zoneEnv []string
	// password guards the proxy where other processes can reach it.
	password string
}

// A cell is what holds the launcher: the part of a launch that differs between backends.
type cell interface {
	start(*exec.Cmd) error
	// complete adds what is slow to make to the plan, while the launcher starts.
	complete(*wire.Plan) error
	// occupy takes the files that came with the launcher's word that it is
	// ready. It returns a listener for each of the policy's ports.
	occupy([]*os.File) (Enforcement, []net.Listener, error)
	// exceeded returns the ending for a limit that the tree has passed, or else Exited.
	exceeded() Ending
	// uncovered reports whether a frozen or masked path has lost its protection.
	uncovered() bool
	outdated() bool
	// kill ends what the launcher would not end by itself, and waits for that.
	kill()
	close()
}

// prepare refuses a policy that no backend could enforce, and leaves the rest to this system's.
// A dry one changes nothing on the host, and must not be started.
func prepare(p Policy, dry bool) (*launch, error) {
	p.Limits = p.Limits.withDefaults()
	if err := p.checkNetwork(); err != nil {
		return nil, err
	}
	if !p.Unconfined {
		return prepareConfined(p, dry)
	}
	if p.proxied() {
		return nil, diag.Errorf(errcode.HandlerSandboxUnsupportedPolicy, "hosts and forwards cannot be enforced with no sandbox").Hintf("confine the process, or remove them")
	}
	if err := p.Limits.check(nil); err != nil {
		return nil, err
	}
	launcher, err := findLauncher()
	if err != nil {
		return nil, err
	}
	plan := wire.Plan{Version: wire.Version, Path: wire.Text(p.Command), Argv: wire.Convert[wire.Text](p.argv()), Dir: wire.Text(p.Dir), Supervise: true}
	return &launch{cmd: exec.Command(launcher), plan: plan, zoneEnv: hostZoneEnv(), cell: &supervised{backend: "none"}}, nil
}

// supervised is the cell of a launcher that stays outside, and ends the tree when the host stops talking.
type supervised struct {
	backend string
	proxy   net.Listener
	scratch string
}

func (*supervised) start(cmd *exec.Cmd) error { return cmd.Start() }
func (*supervised) complete(*wire.Plan) error { return nil }
func (*supervised) exceeded() Ending          { return Exited }
func (*supervised) uncovered() bool           { return false }
func (*supervised) outdated() bool            { return false }
func (*supervised) kill()                     {}

func (s *supervised) occupy([]*os.File) (_ Enforcement, listeners []net.Listener, _ error) {
	if s.proxy != nil {
		listeners = append(listeners, s.proxy)
	}
	return Enforcement{Backend: s.backend}, listeners, nil
}

func (s *supervised) close() {
	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.scratch != "" {
		os.RemoveAll(s.scratch)
	}
}
