package claude

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/flow"
	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// A call is a released use of a tool, until the client has put its result in the conversation.
type call struct {
	id   string
	tool string
	by   *agent
	// release is nil for the remedy tool, whose arguments are kept.
	release   *trajectory.Release
	arguments []byte
	finished  bool

	// command is that of a Bash call, and confined says that the sandbox has taken it.
	command  string
	confined bool
	// outputs are the call's keys in [session.outputs].
	outputs []string
	// child is the one that a spawn started.
	child *agent
	// trail is the way to the file of a Read or a Grep, as it was when the call was released.
	trail trail
	// ended counts the commands that were over by then, and so cannot move it.
	ended int
	// path is the real path that a file tool opens, and fileLabel is a recorded label that a Read of it accepts.
	path      string
	fileLabel flow.Label
	// watch, unless nil, ends the recording of what the client changes for this call.
	watch func()
	// task is the background task that the call reports on.
	task string
	// kept holds the lines of the result that a replacement keeps from the agent.
	kept []string
}

// hidden reports whether the agent must not see the result as it comes.
func (c *call) hidden() bool {
	return c.release != nil && (c.release.Sanitizer != "" || c.release.Withhold)
}

// unsupported maps the tools that no contract can make safe to the reason.
var unsupported = map[string]string{
	"PowerShell":    "it would run outside the sandbox",
	"Workflow":      "its agents' answers pass no check on their way back",
	"Monitor":       "what it reports passes no check",
	"SendMessage":   "it would take data to another agent without the label",
	"EnterWorktree": "it runs git outside the sandbox, and copies restricted files to new paths",
}

// input is a call's arguments.
type input map[string]jsontext.Value

func (in input) text(key string) (text string) {
	_ = json.Unmarshal(in[key], &text) // A value of another type counts as empty.
	return text
}

func (in input) set(key, text string) { in[key], _ = jsontext.AppendQuote(nil, text) }

func (in input) arguments() (flow.Arguments, error) {
	data, err := json.Marshal(in)
	if err != nil {
		return flow.Arguments{}, diag.Errorf(errcode.ClaudeEventInvalid, "the arguments are invalid: %v", err).Hintf("send valid UTF-8")
	}
	return flow.ParseArguments(data)
}

func isSpawn(tool string) bool { return tool == "Agent" || tool == "Task" }

// propose decides a call: first what this host demands of it, and then the policy.
func (s *step) propose() (reply, error) {
	var in input
	switch err := json.Unmarshal(s.Input, &in); {
	case s.broken != nil:
		return reply{}, s.broken
	case err != nil || in == nil || s.ID == "" || s.session.calls[s.ID] != nil:
		return reply{}, diag.Errorf(errcode.ClaudeEventInvalid, "the call needs an id of its own, and an object of arguments").Hintf("make the call again")
	}
	c := &call{id: s.ID, tool: s.Tool, by: s.agent}
	if s.Tool == remedyTool {
		c.arguments, s.session.calls[c.id] = s.Input, c
		return reply{}, nil
	}
	if err := s.settle(s.ctx, s.session, s.agent); err != nil {
		return reply{}, err
	}
	if c.tool == "Bash" {
		c.command = in.text("command")
	}
	answer, err := s.decideCall(c, in)
	if err != nil || c.release == nil {
		s.endWrite(c)
	}
	return answer, err
}

func (s *step) decideCall(c *call, in input) (reply, error) {
	if c.clientWrites() {
		if err := s.beginWrite(c); err != nil {
			return reply{}, err
		}
	}
	if err := s.checkCall(c, in); err != nil {
		return reply{}, err
	}
	decision, err := s.ask(c.id, c.tool, in)
	switch {
	case err != nil:
		return reply{}, err
	case decision.Block != nil:
		return s.refuse(decision.Block.Feedback()), nil
	}
	c.release, s.session.calls[c.id] = decision.Release, c
	if c.release.Spawn {
		s.session.spawn = c
	}
	if c.hidden() {
		// The client keeps a copy of a long result, whatever the agent is shown.
		if err := s.expose(s.ctx, s.session, c.release.Delta); err != nil {
			return reply{}, err
		}
	}
	if !c.fileLabel.IsZero() {
		if err := s.agent.Narrow(s.ctx, "a file that a restricted session changed", c.fileLabel); err != nil {
			return reply{}, err
		}
	}
	if c.clientWrites() {
		if err := s.recordWrite(c); err != nil {
			return reply{}, err
		}
	}
	if c.tool == "Bash" {
		s.session.commands = append(s.session.commands, c)
	}
	return reply{}, nil
}

func (s *step) ask(id, tool string, in input) (trajectory.Decision, error) {
	arguments, err := in.arguments()
	if err != nil {
		return trajectory.Decision{}, err
	}
	return s.agent.Propose(s.ctx, flow.Call{ID: id, Tool: appa.ClaudeCodeID(tool), Arguments: arguments, Dir: s.hookEvent.Dir, Spawn: isSpawn(tool)})
}

func (s *step) checkCall(c *call, in input) error {
	switch {
	case unsupported[c.tool] != "":
		return diag.Errorf(errcode.ClaudeCallUnsupported, "%s cannot be guarded: %s", c.tool, unsupported[c.tool]).Hintf("use Bash or Agent")
	case c.tool == "Bash":
		// A shell is tied to its call by the command's text alone.
		if slices.ContainsFunc(s.session.commands, func(other *call) bool { return other.command == c.command && other.by != c.by }) {
			return diag.Errorf(errcode.ClaudeCallBusy, "another agent waits to run the same command").Hintf("make the call again")
		}
	case isSpawn(c.tool):
		return s.checkSpawn(in)
	case c.tool == "Skill":
		return s.checkStart()
	case pathKeys[c.tool] != "":
		return s.checkFile(c, in)
	case c.tool == "TaskOutput" || c.tool == "TaskStop":
		c.task = in.text("task_id") + in.text("shell_id")
		return s.checkTask(c)
	}
	return nil
}

// checkTask refuses to show a task whose label the agent lacks.
func (s *step) checkTask(c *call) error {
	if problem := s.holds("the task", s.taskLabel(c.task)); problem != nil {
		return problem.Hintf("leave it to the agent that started it, or wait for its answer")
	}
	return nil
}

// recheck refuses a result whose source is no longer what was decided on.
func (s *step) recheck(c *call) error {
	switch {
	case c.task != "":
		// The task works on while the call waits for it.
		return s.checkTask(c)
	case s.launched > c.ended && c.trail.moved():
		return diag.Errorf(errcode.ClaudePathRefused, "the file, or a folder above it, changed while it was read").Hintf("read it again, or read it with Bash")
	case c.path != "" && s.changedDuring(c):
		return diag.Errorf(errcode.ClaudeDataUnlabelled, "a session with restricted data changed a file while this call read it").Hintf("make the call again")
	}
	return nil
}

func (s *step) open() (*call, error) {
	if c := s.session.calls[s.ID]; c != nil && c.by == s.agent && !c.finished {
		return c, nil
	}
	return nil, diag.Errorf(errcode.ClaudeEventInvalid, "this result is not that of a call that the guard released").Hintf("make the call again")
}

func (s *step) finish(c *call, outcome flow.Outcome, body *string) (trajectory.Delivery, error) {
	s.endWrite(c)
	if c.release == nil {
		c.finished = true
		return trajectory.Delivery{Kind: flow.AsIs}, nil
	}
	delivery, err := c.by.Finish(s.ctx, guard.Result{Call: flow.Call{ID: c.id}, Outcome: outcome, Body: body})
	c.finished = err == nil
	return delivery, err
}

// result says what the agent may see of a call that succeeded.
func (s *step) result() (reply, error) {
	c, err := s.open()
	if err != nil {
		return reply{}, err
	}
	text := s.text()
	body := &text
	switch {
	case c.tool == "Bash":
		err = s.noteShell(c)
	case c.release != nil && c.release.Spawn && s.field("status") == "async_launched":
		// The notice holds nothing of the child's. Its answer comes as a prompt.
		if body = nil; c.child == nil {
			err = s.bind(c, s.field("agentId"))
		}
	case c.tool == "TaskStop":
		err = s.dismiss(s.session.agents[c.task])
	}
	if err != nil {
		return reply{}, err
	}
	delivery, err := s.finish(c, flow.Succeeded, body)
	if err == nil {
		err = s.recheck(c)
	}
	switch {
	case err != nil:
		c.kept = linesLost(text, "")
		return reply{}, err
	case delivery.Kind == flow.AsIs:
		return reply{}, nil
	case delivery.Kind == flow.Withheld:
		c.kept = linesLost(text, delivery.Reason)
		return s.refuse(delivery.Reason), nil
	}
	c.kept = linesLost(text, delivery.Value)
	return reply{Specific: specific{Event: s.Name, Output: s.replaced(delivery.Value)}}, nil
}

// failure ends a call whose error no hook can keep from the agent.
func (s *step) failure() (reply, error) {
	c, err := s.open()
	if err == nil {
		err = s.reveal(c)
	}
	if err == nil {
		s.withdraw(c)
		_, err = s.finish(c, flow.Failed, nil)
	}
	if err == nil {
		err = s.dismiss(c.child)
	}
	return reply{}, err
}

// denied ends a call that the client's own rules have stopped.
func (s *step) denied() (_ reply, err error) {
	if c := s.session.calls[s.ID]; c != nil && !c.finished {
		s.withdraw(c)
		_, err = s.finish(c, flow.Failed, nil)
	}
	return reply{}, err
}

// reveal gives the agent the label of a raw result, which it has seen after all.
func (s *step) reveal(c *call) error {
	var label flow.Label
	if c.hidden() {
		label = c.release.Delta
	}
	if c.child != nil {
		label = label.Combine(c.child.label)
	}
	if c.task != "" {
		label = label.Combine(s.taskLabel(c.task))
	}
	if covers(c.by.label, label) {
		return nil
	}
	return c.by.Narrow(s.ctx, "the raw result of "+c.tool, label)
}

// withdraw takes back the right to start the call's shell or child.
func (s *step) withdraw(c *call) {
	s.session.commands = slices.DeleteFunc(s.session.commands, func(other *call) bool { return other == c })
	if s.session.spawn == c {
		s.session.spawn = nil
	}
}

// abandon forgets a call. One whose end was not reported may have run, unless its shell or its child never started.
func (s *step) abandon(c *call) (err error) {
	if !c.finished {
		outcome := flow.Indeterminate
		if c.tool == "Bash" && !c.confined || c == s.session.spawn {
			outcome = flow.Failed
		} else if err := s.reveal(c); err != nil {
			return err
		}
		s.withdraw(c)
		if _, err = s.finish(c, outcome, nil); err == nil {
			err = s.dismiss(c.child)
		}
	}
	delete(s.session.calls, c.id)
	return err
}

// batch sees the results as the model is about to. The client ignores a
// replacement that it cannot use, so the label follows what is really there.
func (s *step) batch() (reply, error) {
	for _, u := range s.Batch {
		c := s.session.calls[u.ID]
		if c == nil {
			continue
		}
		if holdsAny(u.Response, c.kept) {
			if err := s.reveal(c); err != nil {
				return reply{}, err
			}
		}
		if err := s.abandon(c); err != nil {
			return reply{}, err
		}
	}
	return reply{}, nil
}
