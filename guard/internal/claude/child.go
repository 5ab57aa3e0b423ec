package claude

import (
	"html"
	"strings"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/lazy"
)

// checkSpawn refuses the kinds of sub-agent that the guard cannot follow.
func (s *step) checkSpawn(in input) error {
	switch {
	case in.text("isolation") != "":
		return diag.Errorf(errcode.ClaudeCallUnsupported, "an isolated sub-agent works where the guard does not reach").Hintf("leave `isolation` out")
	case s.agent.parent != nil && string(in["run_in_background"]) != "false":
		return diag.Errorf(errcode.ClaudeCallUnsupported, "the answer of a sub-agent's background agent would return without a check").Hintf("set `run_in_background` to false")
	}
	// A skill can start an agent too, and that start could be mistaken for this spawn's.
	for _, c := range s.session.calls {
		if c.tool == "Skill" && !c.finished {
			return diag.Errorf(errcode.ClaudeCallBusy, "a skill is running, and may start a sub-agent").Hintf("make the call again")
		}
	}
	return s.checkStart()
}

// checkStart refuses a call that may start an agent while another spawn is waiting. The SubagentStart event does
// not name its call, so the child could get the wrong parent.
func (s *step) checkStart() error {
	if s.session.spawn != nil {
		return diag.Errorf(errcode.ClaudeCallBusy, "another sub-agent is about to start").Hintf("make the call again")
	}
	return s.paths.checkConfig()
}

// worktree refuses a worktree. An agent's definition can ask for one without the call showing it.
func (s *step) worktree() (reply, error) {
	return reply{}, diag.Errorf(errcode.ClaudeCallUnsupported, "a worktree runs git outside the sandbox, and copies restricted files to new paths").
		Hintf("use an agent whose definition has no `isolation`")
}

// bindChild starts the child of a spawn.
func (s *step) bindChild(spawn *call, id string) error {
	terms, err := spawn.by.StartChild(s.ctx, spawn.id, id)
	if err != nil {
		return err
	}
	child := s.session.agent(id)
	child.parent = spawn.by
	child.label = spawn.by.label
	child.terms = terms
	child.running = true
	spawn.child = child
	s.session.spawn = nil
	return nil
}

// startChild handles SubagentStart. A hook cannot stop a child that no spawn released, but the guard refuses each of its calls.
func (s *step) startChild() (_ reply, err error) {
	switch {
	case s.agent.parent != nil:
	case s.session.spawn != nil:
		err = s.bindChild(s.session.spawn, s.Agent)
	default:
		s.agent.terms, err = s.agent.StartChild(s.ctx, "", s.Agent)
		// The guard returns terms here only if the spawn was released in an earlier launch.
		if s.agent.terms != "" {
			s.agent.parent = s.session.agents[""]
		}
	}
	s.agent.running = true
	return reply{Specific: hookOutput{Event: s.Name, Context: s.agent.terms}}, err
}

// stopChild checks a child's answer. No hook can rewrite it, so a child whose answer was sanitized is told to
// repeat the sanitized text.
func (s *step) stopChild() (reply, error) {
	if s.agent.parent == nil {
		s.agent.running = false
		return reply{}, nil
	}
	if _, err := s.stop(); err != nil {
		return reply{}, err
	}
	if strings.TrimSpace(s.Answer) != "" {
		delivery, err := s.agent.Return(s.ctx, s.Answer)
		switch {
		case err != nil:
			return reply{}, err
		case delivery.Kind == flow.Withheld:
			return s.refuse(delivery.Reason), nil
		case strings.TrimSpace(delivery.Value) != strings.TrimSpace(s.Answer):
			return s.refuse("[appa] Your answer was sanitized. Answer again with exactly this text, and nothing else:\n" + delivery.Value), nil
		}
	}
	s.agent.running = false
	return reply{}, nil
}

// endChild ends a child that was stopped from outside, for which the client sends no event.
func (s *step) endChild(child *agent) error {
	if child == nil || child.parent == nil || !child.running {
		return nil
	}
	child.running = false
	childStep := *s
	childStep.agent = child
	_, err := childStep.stop()
	return err
}

// taskLabel returns the label of a background agent's or command's output.
func (s *step) taskLabel(id string) flow.Label {
	if child := s.session.agents[id]; child != nil && child.parent != nil {
		return child.label
	}
	label, known := s.session.outputs[id]
	if !known {
		// A task outlives /clear, so an unknown one may belong to any session of the launch.
		for _, other := range s.sessions {
			label = label.Combine(other.combinedLabel)
		}
	}
	return label
}

const noticeTag = "<task-notification>"

// The client escapes angle brackets between these tags, so a task cannot forge them.
var (
	noticeTask   = lazy.Regexp(`<task-id>([^<]*)</task-id>`)
	noticeResult = lazy.Regexp(`(?s)<result>(.*)</result>`)
)

// checkNotice allows a background task's notification if the agent holds the task's label, or if it carries an
// answer that the guard has checked.
func (s *step) checkNotice(notice string) error {
	var id string
	if match := noticeTask().FindStringSubmatch(notice); match != nil {
		id = match[1]
	}
	// The task has ended, and if the user ended it, no other event says so.
	s.endWritesOf(s.session.agents[id])
	problem := s.checkLabel("what the background task reports", s.taskLabel(id))
	if problem == nil {
		return nil
	}
	if child, result := s.session.agents[id], noticeResult().FindStringSubmatch(notice); child != nil && child.parent == s.agent && result != nil {
		checked, err := child.Answer(s.ctx)
		if err != nil || checked != nil && strings.TrimSpace(*checked) == strings.TrimSpace(html.UnescapeString(result[1])) {
			return err
		}
	}
	return problem.Hintf("run the task again in the foreground")
}
