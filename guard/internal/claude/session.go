package claude

import (
	"context"

	"touba/flow"
	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/trace/event"
)

// everything is a trajectory that holds the labels of all others in the state
// folder, for a session that may have come from any of them.
const everything = "claude-code:all"

// A session is one conversation. Its labels are the guard's; the rest lasts for one launch.
type session struct {
	id      string
	started bool
	// transcript is the client's file, beside which it keeps the session's long outputs.
	transcript string
	// agents holds the root under "".
	agents map[string]*agent
	calls  map[string]*call
	// commands are the released Bash calls for which the client has not yet started a shell.
	commands []*call
	// unasked holds the commands that came with no call.
	unasked map[string]bool
	// spawn is the released call whose child has not yet started.
	spawn *call
	// outputs has the label of each background task by its id, and of each file of output by its path.
	outputs map[string]flow.Label
	// seen combines the labels of all the session's agents and results.
	seen flow.Label
}

// An agent is the root of a session, or a sub-agent.
type agent struct {
	*guard.Trajectory
	id string
	// label is the one whose consequences are in force.
	label flow.Label

	// parent is nil for the root, and for a child that shares the root's label.
	parent  *agent
	terms   string
	running bool
	// warned holds the files with a recorded label whose first Read has been refused.
	warned map[string]bool
}

func (h *Host) session(id string) *session {
	if h.sessions[id] == nil {
		root := &agent{Trajectory: h.guard.Trajectory("cc:" + id), warned: map[string]bool{}}
		h.sessions[id] = &session{
			id: id, agents: map[string]*agent{"": root}, calls: map[string]*call{},
			unasked: map[string]bool{}, outputs: map[string]flow.Label{},
		}
	}
	return h.sessions[id]
}

func (s *session) agent(id string) *agent {
	if s.agents[id] == nil {
		s.agents[id] = &agent{Trajectory: s.agents[""].Child(id), id: id, warned: map[string]bool{}}
	}
	return s.agents[id]
}

// waitingCall returns the released Bash call that has this command and no shell yet, or nil.
func (s *session) waitingCall(command string) *call {
	for _, c := range s.commands {
		if c.command == command {
			return c
		}
	}
	return nil
}

func (s *session) hasRunningChild() bool {
	for _, a := range s.agents {
		if a.running && a.parent != nil {
			return true
		}
	}
	return false
}

func (s *step) endSession() (reply, error) {
	s.endWritesOf(s.agent)
	return reply{}, nil
}

func (s *step) startSession() (reply, error) {
	fresh := s.Source == "startup" || s.Source == "clear"
	if !fresh && !s.session.started {
		all, err := s.guard.Trajectory(everything).Label(s.ctx)
		// A resumed session keeps its id. A fork has a new one, and does not name its parent.
		if err == nil && s.Source != "resume" && s.Source != "compact" {
			err = s.agent.Narrow(s.ctx, "the session that this one was forked from", all)
		}
		if err == nil {
			err = s.adoptOpenCalls(all)
		}
		if err != nil {
			return reply{}, err
		}
		s.session.seen = s.session.seen.Combine(all)
	}
	s.session.started, s.session.transcript = true, s.Transcript
	return reply{Specific: specific{Event: s.Name, Context: s.briefing()}}, s.agent.Note(s.ctx, event.SessionStarted.With(event.Session{Source: new(s.Source)}))
}

// adoptOpenCalls gives a resumed session the label of each call whose result the guard was to
// check and never saw. If the guard was killed meanwhile, the client has kept the raw result.
func (s *step) adoptOpenCalls(all flow.Label) error {
	open, err := s.agent.Running(s.ctx)
	for _, r := range open {
		var raw flow.Label
		if r.Sanitizer != "" || r.Withhold {
			raw = r.Delta
		}
		if r.Spawn {
			raw = raw.Combine(all)
		}
		if err == nil && !raw.IsZero() {
			err = s.agent.Narrow(s.ctx, "the unchecked result of "+r.Call.Tool, raw)
		}
	}
	return err
}

func (h *Host) briefing() string {
	if h.Observe {
		return "[appa] Bash runs in a sandbox that holds only the working folders."
	}
	return "[appa] This session is guarded by a data-flow policy. Bash runs in a sandbox that holds only the working folders; /tmp is new for each command. " +
		"A file that Bash may not open is restricted: use Read on it to see your options. Once you hold restricted data, Bash has no network, " +
		"and the working folders are read-only while another agent without that data is at work.\n" + h.changesNotice()
}

// settle acts on the labels of an agent and those above it, where they have changed.
func (h *Host) settle(ctx context.Context, s *session, a *agent) error {
	for ; a != nil; a = a.parent {
		source := a
		if a.parent == nil {
			source = s.agents[""]
		}
		label, err := source.Label(ctx)
		if err != nil {
			return err
		}
		if !label.Equal(a.label) {
			if err := h.expose(ctx, s, label); err != nil {
				return err
			}
			a.label = label
		}
	}
	return nil
}

// expose prepares for data of a label to enter the session. All agents share
// the working folders, so no process that has the network may stay alive.
func (h *Host) expose(ctx context.Context, s *session, label flow.Label) error {
	for running := range h.shells {
		if running.networked && !label.Audience.IsPublic() && !h.Observe {
			running.stopFor("it had the network, and the session now holds restricted data. Run it again if it can do without.")
		}
	}
	if covers(s.seen, label) {
		return nil
	}
	if err := h.guard.Trajectory(everything).Narrow(ctx, s.agents[""].RunID(), label); err != nil {
		return err
	}
	s.seen = s.seen.Combine(label)
	return nil
}

// checkWriter refuses to let an agent write files while another, which lacks its label,
// is at work. They share the working folders, so a file would carry the data past the label.
func (s *step) checkWriter(writer *agent) error {
	for _, other := range s.session.agents {
		if s.Observe || other == writer || other.id != "" && (!other.running || other.parent == nil) {
			continue
		}
		label, err := other.Label(s.ctx)
		if err != nil {
			return err
		}
		if !covers(label, writer.label) {
			return diag.Errorf(errcode.ClaudeDataUnlabelled, "this agent is labelled (%s), and another that is at work in the same folders (%s), so this one may not write files",
				writer.label.Describe(s.policy.Chain), label.Describe(s.policy.Chain)).
				Hintf("a sub-agent puts the change in its answer, or its parent reads the restricted file first; a parent waits for its sub-agents to end")
		}
	}
	return nil
}

// covers reports whether an agent with the held label can see data of another without a change.
func covers(held, data flow.Label) bool { return held.Combine(data).Equal(held) }

// holds refuses data that would reach the agent without its having accepted the label.
func (s *step) holds(what string, data flow.Label) *diag.Diagnostic {
	if s.Observe || covers(s.agent.label, data) {
		return nil
	}
	return diag.Errorf(errcode.ClaudeDataUnlabelled, "%s is labelled (%s), and this agent (%s)", what, data.Describe(s.policy.Chain), s.agent.label.Describe(s.policy.Chain))
}

func (s *step) stop() (reply, error) {
	for _, c := range s.session.calls {
		if c.by == s.agent {
			if err := s.abandon(c); err != nil {
				return reply{}, err
			}
		}
	}
	if c := s.session.spawn; c != nil && c.by == s.agent {
		s.session.spawn = nil
	}
	return reply{}, s.agent.EndTurn(s.ctx)
}

// configChange keeps the settings of the launch in force, since new ones could bring hooks that run outside the sandbox.
func (s *step) configChange() (reply, error) {
	if s.Source == "skills" {
		return reply{}, s.places.checkConfig()
	}
	return reply{}, diag.Errorf(errcode.ClaudeCallUnsupported, "settings cannot change while the session is guarded").Hintf("start `touba guard claude` again to load them")
}
