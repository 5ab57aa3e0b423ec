package sandbox

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox/internal/wire"
)

const (
	// setupTime bounds the wait for a sandbox to become ready.
	setupTime = 20 * time.Second
	// leaveTime is how long a sandbox that is not ready gets to end by itself.
	leaveTime = 60 * time.Millisecond
	// pipeTime bounds the wait for the output of a process that has ended.
	pipeTime = time.Second
	// sampleTime is how often the use of the limits is measured. A large tree, which
	// takes long to measure, waits up to five times as long.
	sampleTime = 10 * time.Millisecond
)

// A process is a started launcher, and then the command that it becomes or supervises.
type process struct {
	*launch
	timeout time.Duration
	control *control
	reports *json.Decoder
	stderr  *capture
	proxy   *proxy

	released bool
	exited   chan struct{}
}

type streams struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *capture
}

func cannotStart(err error) error {
	return diag.Errorf(errcode.HandlerSandboxUnavailable, "cannot start the sandbox: %v", err).Hintf("run `touba doctor`")
}

func spawn(l *launch, call Call, s streams) (*process, error) {
	ours, theirs, err := newControl()
	if err != nil {
		return nil, cannotStart(err)
	}
	defer theirs.Close()
	l.cmd.Env = []string{}
	l.cmd.Dir = "/"
	l.cmd.Stdin, l.cmd.Stdout, l.cmd.Stderr = s.stdin, s.stdout, s.stderr
	l.cmd.ExtraFiles = []*os.File{theirs}
	l.cmd.WaitDelay = pipeTime
	// Ctrl-C reaches the host alone, which then ends the process in order.
	l.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := l.cell.start(l.cmd); err != nil {
		ours.Close()
		return nil, cannotStart(err)
	}
	p := &process{launch: l, timeout: call.Timeout, control: ours, reports: json.NewDecoder(ours), stderr: s.stderr, exited: make(chan struct{})}
	go func() {
		_ = p.cmd.Wait() // The status is read from ProcessState.
		close(p.exited)
	}()
	return p, nil
}

// awaitReady sends the plan, and waits until the launcher has put it in force.
func (p *process) awaitReady(ctx context.Context) (Enforcement, []net.Listener, error) {
	if err := p.cell.complete(&p.plan); err != nil {
		return Enforcement{}, nil, err
	}
	var report wire.Report
	err := p.control.SetDeadline(time.Now().Add(setupTime))
	defer context.AfterFunc(ctx, func() { _ = p.control.SetDeadline(time.Now()) })()
	if err == nil {
		var plan []byte
		// No line end follows, so that the launcher's next byte is the one that releases it.
		if plan, err = json.Marshal(p.plan); err == nil {
			_, err = p.control.Write(plan)
		}
	}
	if err == nil {
		err = p.reports.Decode(&report)
	}
	switch {
	case ctx.Err() != nil:
		return Enforcement{}, nil, context.Cause(ctx)
	case err != nil:
		p.end()
		return Enforcement{}, nil, setupFailure(string(p.stderr.data))
	case report.Version != wire.Version:
		return Enforcement{}, nil, diag.Errorf(errcode.HandlerSandboxUnavailable, "the launcher belongs to another version of touba").Hintf(launcherHint)
	case report.Error != "":
		return Enforcement{}, nil, setupFailure(report.Error)
	}
	return p.cell.occupy(p.control.files)
}

// release lets the command start.
func (p *process) release() error {
	p.released = true
	_ = p.control.SetDeadline(time.Time{})
	if _, err := p.control.Write([]byte{'!'}); err != nil {
		return setupFailure("the launcher went away: " + err.Error())
	}
	return nil
}

// wait ends the tree at the first cause that it has, and says what that was.
func (p *process) wait(ctx context.Context, stdoutFull, stderrFull chan struct{}) (*Result, error) {
	defer p.close()
	ending := p.watch(ctx, stdoutFull, stderrFull)
	p.end()

	var report wire.Report
	switch {
	case ending != Exited:
	case closed(stdoutFull):
		ending = StdoutOverflowed
	case closed(stderrFull):
		ending = StderrOverflowed
	case p.control.SetDeadline(time.Now().Add(pipeTime)) == nil && p.reports.Decode(&report) == nil:
		return nil, diag.Errorf(errcode.ToolHandlerProcessError, "cannot start %s: %s", p.plan.Path, report.Error).
			Hintf("the command must be an executable for this machine, or a script whose first line names its interpreter")
	default:
		// What filled /tmp is still there.
		ending = p.cell.exceeded()
		p.proxy.drain(ctx)
	}
	code := p.cmd.ProcessState.ExitCode()
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return &Result{Ending: ending, ExitCode: code, Refused: p.proxy.close()}, nil
}

func (p *process) watch(ctx context.Context, stdoutFull, stderrFull chan struct{}) Ending {
	var expired <-chan time.Time
	if p.timeout > 0 {
		expired = time.After(p.timeout)
	}
	sample := time.NewTimer(sampleTime)
	defer sample.Stop()
	for {
		select {
		case <-p.exited:
			return Exited
		case <-stdoutFull:
			return StdoutOverflowed
		case <-stderrFull:
			return StderrOverflowed
		case <-expired:
			return TimedOut
		case <-ctx.Done():
			return Cancelled
		case <-sample.C:
			start := time.Now()
			if ending := p.cell.exceeded(); ending != Exited {
				return ending
			}
			if p.cell.uncovered() {
				return ProtectionLost
			}
			sample.Reset(min(max(sampleTime, 10*time.Since(start)), 5*sampleTime))
		}
	}
}

// end kills the whole tree, and returns when none of it is left.
func (p *process) end() {
	p.cell.kill()
	// A launcher that waits, or that supervises, ends when the host stops talking.
	_ = p.control.CloseWrite()
	// Killing bubblewrap while it starts can strand its child, so that comes last.
	patience := leaveTime
	if p.released {
		patience = setupTime
	}
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	}
}

func (p *process) close() {
	p.proxy.close()
	// The cell still uses files that the control socket holds.
	p.cell.close()
	p.control.Close()
}

// A capture keeps the first bytes of a stream, and closes full if there are
// more. Without that channel it keeps the last bytes.
type capture struct {
	data  []byte
	limit int
	full  chan struct{}
}

func newCapture(limit int) *capture { return &capture{limit: limit, full: make(chan struct{})} }

func (c *capture) Write(p []byte) (int, error) {
	if c.full == nil {
		c.data = append(c.data, p...)
		c.data = c.data[max(0, len(c.data)-c.limit):]
		return len(p), nil
	}
	room := c.limit - len(c.data)
	c.data = append(c.data, p[:min(room, len(p))]...)
	if len(p) > room && !closed(c.full) {
		close(c.full)
	}
	return len(p), nil
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
