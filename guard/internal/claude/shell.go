package claude

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"touba/flow"
	"touba/gate/launch"
	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/manifest"
	"touba/sandbox"
	"touba/trace/event"
)

// The trailers of a command's output.
const (
	statusTrailer = "Touba-Status"
	dirTrailer    = "Touba-Dir"
)

// A shellRequest asks the host to run a command that the client has permitted.
type shellRequest struct {
	Session string `json:"session"`
	Command string `json:"command"`
	Dir     string `json:"dir"`
}

// A shell is a command that runs in the sandbox.
type shell struct {
	process   *launch.Process
	networked bool
	// label covers what the command can read, and writes is the audience of the files that it changes.
	label  flow.Label
	writes flow.Audience
	// endWatch ends the recording of those files.
	endWatch func()
	// resume is nil unless the command is paused.
	resume func()
	// stopReason says why the host ended the command, if it did.
	stopReason atomic.Pointer[string]
	// own is the call, if the host proposed it for want of one by the agent.
	own *call
}

func (s *shell) stopFor(reason string) {
	s.stopReason.CompareAndSwap(nil, &reason)
	s.process.Stop()
}

// shellScript runs its first argument with both outputs in one, and then says on standard error where it has ended up.
const shellScript = `exec 3>&2 2>&1 </dev/null; __command=$1; shift; eval "$__command" 3>&-; __status=$?; pwd -P >&3; exit $__status`

// toolPaths are what compilers and scripts need beside the system's programs.
var toolPaths = []string{"/usr/include", "/usr/local/include"}

// shellLimits are wide enough for a build. They stop a runaway command, and the client's own timeout does the rest.
var shellLimits = sandbox.Limits{
	MemoryMB: sandbox.Limit{Value: 16 << 10}, CPUMS: sandbox.Limit{Value: 24 * 3600_000},
	Processes: sandbox.Limit{Value: 2048}, TmpMB: sandbox.Limit{Value: 4 << 10},
}

// shellPolicy is all that a command may do.
func (h *Host) shellPolicy(command, dir string, masked []string, network bool) sandbox.Policy {
	p := &h.places
	absent := func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	}
	policy := sandbox.Policy{
		Command: "/bin/bash", Args: []string{"--noprofile", "--norc", "-c", shellScript, "bash", command}, Dir: dir,
		Runtime:   slices.Concat(toolPaths, p.readable),
		Workspace: sandbox.Workspace{Dirs: p.writable, ReadOnly: slices.DeleteFunc(slices.Clone(p.frozen), absent), Masked: masked},
		Process:   true,
		Limits:    shellLimits,
		Bounds:    sandbox.Bounds{Protected: h.Protected, Hidden: p.hidden},
	}
	policy.Bounds.Private = func() ([]string, error) { return manifest.Private("", slices.Concat(p.writable, p.readable)) }
	if network {
		policy.Hosts, policy.Loopback = sandbox.PublicWeb(), true
	}
	return policy
}

// shellEnv leaves out the client's variables, among which are its credentials.
func (h *Host) shellEnv() []string {
	// GIT_OPTIONAL_LOCKS keeps `git status` from rewriting the index, which would then count as a changed file.
	env := []string{"GIT_OPTIONAL_LOCKS=0", "HOME=/tmp", "SHELL=/bin/bash", "GIT_EDITOR=true", "CLAUDECODE=1"}
	for _, name := range append([]string{"PATH", "LANG", "LC_ALL", "TERM"}, h.Env...) {
		if value, set := os.LookupEnv(name); set {
			env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+value)
		}
	}
	return env
}

func (h *Host) masks(held flow.Label) []string {
	return h.survey(slices.Concat(h.places.writable, h.places.readable), held)
}

func (h *Host) checkShell(ctx context.Context) error {
	policy := h.shellPolicy(":", h.places.writable[0], h.masks(h.policy.Start), false)
	// This trial runs no command and has no network, and no session exists yet whose trace could record it.
	untraced := launch.RecordWith(func(event.Data) error { return nil })
	result, err := launch.Shell(policy, h.shellEnv()).Run(ctx, launch.Call{Recorder: untraced})
	if err == nil && result.ExitCode != 0 {
		return diag.Errorf(errcode.ClaudeShellRefused, "bash does not run in the sandbox: %s", result.Stdout).Hintf("run `touba doctor`")
	}
	return err
}

// serveShell streams a command's output. The command ends with the request, so the client can end it as any other.
func (h *Host) serveShell(w http.ResponseWriter, r *http.Request) {
	var request shellRequest
	var running *shell
	s := &step{Host: h, hookEvent: new(hookEvent), ctx: r.Context()}
	err := readJSON(w, r, &request)
	for err == nil && running == nil {
		err = h.inTurn(s.ctx, func() (err error) {
			if !h.writeInProgress(request) {
				running, err = s.startShell(request)
			}
			return err
		})
		if err == nil && running == nil {
			time.Sleep(retryInterval)
		}
	}
	if err != nil {
		http.Error(w, guard.Explain(err), http.StatusConflict)
		return
	}
	running.process.Stdin.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", statusTrailer+", "+dirTrailer)
	_, _ = io.Copy(flusher{w}, running.process.Stdout) // It fails only once the client has gone, which ends the command.
	running.process.Stdout.Close()
	result, err := running.process.Wait()
	running.endWatch()

	s.ctx = context.WithoutCancel(s.ctx)
	go func() {
		_ = h.inTurn(s.ctx, func() error {
			delete(h.shells, running)
			if running.resume != nil {
				running.resume()
			}
			if running.own != nil {
				_, _ = s.finish(running.own, flow.Indeterminate, nil) // The end of the turn closes it otherwise.
			}
			return nil
		})
	}()
	status := refusedStatus
	switch {
	case err != nil:
		fmt.Fprintln(w, guard.Explain(err))
	case result.Ending == sandbox.Exited:
		status = result.ExitCode
		if dir := strings.TrimSuffix(string(result.Stderr), "\n"); dir != "" {
			// The sandbox shows the host's /tmp under another name.
			if rest, moved := strings.CutPrefix(dir, "/host-tmp/"); moved {
				dir = "/tmp/" + rest
			}
			if dir = resolved(dir)[0]; withinAny(dir, h.places.writable) {
				w.Header().Set(dirTrailer, url.PathEscape(dir))
			}
		}
	case running.stopReason.Load() != nil:
		fmt.Fprintln(w, "\n[appa] The command was ended: "+*running.stopReason.Load())
	default:
		problem := result.Failure().Problem
		fmt.Fprintf(w, "\n[appa] Stopped: %s. Hint: %s.\n", problem.Message, problem.Hint)
	}
	w.Header().Set(statusTrailer, fmt.Sprint(status))
}

type flusher struct{ http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	if err == nil {
		err = http.NewResponseController(f.ResponseWriter).Flush()
	}
	return n, err
}

// startShell starts a command under the label that its agent has now, which may be stricter than at the call's release.
func (s *step) startShell(request shellRequest) (*shell, error) {
	if s.session = s.sessions[request.Session]; s.session == nil || !s.session.started {
		return nil, diag.Errorf(errcode.ClaudeShellRefused, "the guard does not know this command's session").Hintf("start `touba guard claude` again")
	}
	if s.broken != nil {
		return nil, s.broken
	}
	running := new(shell)
	c := s.session.waitingCall(request.Command)
	if c != nil {
		s.withdraw(c)
	} else {
		var err error
		if c, err = s.proposeShell(request); err != nil {
			return nil, err
		}
		running.own, s.session.unasked[request.Command] = c, true
	}
	c.confined = true
	if err := s.settle(s.ctx, s.session, c.by); err != nil {
		return nil, err
	}
	held := c.by.label
	running.networked = s.Observe || held.Combine(c.release.Delta).Audience.IsPublic()
	running.label = held.Combine(c.release.Delta)
	readOnly := s.checkWriter(c.by) != nil
	if !readOnly {
		running.writes = s.audienceOf(running.label)
	}
	s.stopReadersWithout(running.writes)
	s.stopWritersBeyond(running.label)
	if err := s.loadChanges(); err != nil {
		return nil, err
	}
	masked := s.masks(held)
	// The output may have gone to a file already.
	for _, key := range c.outputs {
		s.session.outputs[key] = s.session.outputs[key].Combine(held)
	}
	policy := s.shellPolicy(request.Command, request.Dir, masked, running.networked)
	if readOnly {
		policy.Workspace.ReadOnly = append(policy.Workspace.ReadOnly, policy.Workspace.Dirs...)
	}
	// This runs outside the host's turn, whose holder may be waiting for the command to end.
	note, ctx := c.by.Note, s.ctx
	recorder := launch.RecordWith(func(data event.Data) error { return note(ctx, data.In(event.Guard{CallID: new(c.id)})) })
	var err error
	running.endWatch, err = s.watch(running.writes)
	if err != nil {
		return nil, err
	}
	running.process, err = launch.Shell(policy, s.shellEnv()).Start(s.ctx, launch.Call{Recorder: recorder})
	if err != nil {
		running.endWatch()
		return nil, err
	}
	s.shells[running] = true
	s.launched++
	return running, nil
}

// proposeShell decides a command that comes with no call of Bash: one that the user has typed after `!`, or that a skill holds.
func (s *step) proposeShell(request shellRequest) (*call, error) {
	if s.session.hasRunningChild() {
		return nil, diag.Errorf(errcode.ClaudeShellRefused, "no call of Bash has this command, and it may be a sub-agent's").Hintf("use the Bash tool, or wait for the sub-agents to end")
	}
	s.agent, s.hookEvent.Dir = s.session.agents[""], request.Dir
	c, in := &call{id: "shell-" + rand.Text(), tool: "Bash", by: s.agent}, input{}
	in.set("command", request.Command)
	decision, err := s.ask(c.id, c.tool, in)
	if err != nil {
		return nil, err
	}
	if decision.Block != nil {
		return nil, diag.Errorf(errcode.ClaudeShellRefused, "%s", decision.Block.Feedback())
	}
	c.release = decision.Release
	return c, s.reveal(c)
}

// explained reports whether a call's result may well come from no shell that the host has tied to it.
func (s *step) explained(c *call) bool {
	var ran input
	_ = json.Unmarshal(s.Input, &ran)           // Without it, nothing is explained.
	return s.field("backgroundTaskId") != "" || // The shell has yet to start.
		member(s.Response, "interrupted") == true || // It never did.
		s.session.unasked[ran.text("command")] || // A hook of the user's has rewritten the command.
		strings.HasPrefix(c.command, "sed ") && s.text() == "" // The client itself makes an edit whose preview the user has approved.
}

// noteShell labels the files that hold a command's output, and makes sure that it ran in the sandbox.
func (s *step) noteShell(c *call) error {
	task := s.field("backgroundTaskId")
	if !c.confined && task == "" {
		s.withdraw(c)
	}
	if !c.confined && !s.explained(c) {
		s.broken = diag.Errorf(errcode.ClaudeShellRefused, "Claude Code ran a command without the sandbox, so the guard has stopped all calls").
			Hintf("check what overrides %s, and start `touba guard claude` again", prefixVariable)
		return s.broken
	}
	if task != "" {
		c.outputs = append(c.outputs, task)
	}
	for _, key := range []string{"persistedOutputPath", "backgroundOutputPath"} {
		if path := s.field(key); path != "" {
			c.outputs = append(c.outputs, resolved(path)...)
		}
	}
	for _, key := range c.outputs {
		s.session.outputs[key] = c.by.label.Combine(c.release.Delta)
	}
	return nil
}
