package claude

import (
	"html"
	"regexp"
	"strings"

	"touba/flow"
	"touba/internal/diag"
	"touba/internal/errcode"
)

func (s *step) checkSpawn(in input) error {
	switch {
	case in.text("isolation") != "":
		return diag.Errorf(errcode.ClaudeCallUnsupported, "an isolated sub-agent works where the guard does not reach").Hintf("leave `isolation` out")
	case s.agent.parent != nil && string(in["run_in_background"]) != "false":
		return diag.Errorf(errcode.ClaudeCallUnsupported, "the answer of a sub-agent's background agent passes no check").Hintf("set `run_in_background` to false")
	}
	// A skill may fork an agent too.
	for _, c := range s.session.calls {
		if c.tool == "Skill" && !c.finished {
			return diag.Errorf(errcode.ClaudeCallBusy, "a skill is running, and may start a sub-agent").Hintf("make the call again")
		}
	}
	return s.checkStart()
}

// checkStart refuses a call that may start an agent while a spawn waits, since the event of a start does not name the call.
func (s *step) checkStart() error {
	if s.session.spawn != nil {
		return diag.Errorf(errcode.ClaudeCallBusy, "another sub-agent is about to start").Hintf("make the call again")
	}
	return s.places.checkConfig()
}

// worktree refuses the isolation that an agent's definition asks for, and its call does not show.
func (s *step) worktree() (reply, error) {
	return reply{}, diag.Errorf(errcode.ClaudeCallUnsupported, "a worktree runs git outside the sandbox, and copies restricted files to new paths").
		Hintf("use an agent whose definition has no `isolation`")
}

// bind starts the child of a spawn.
func (s *step) bind(spawn *call, id string) error {
	terms, err := spawn.by.StartChild(s.ctx, spawn.id, id)
	if err != nil {
		return err
	}
	child := s.session.agent(id)
	child.parent, child.label, child.terms, child.running = spawn.by, spawn.by.label, terms, true
	spawn.child, s.session.spawn = child, nil
	return nil
}

// startChild cannot stop a child that no spawn released. Each of its calls is then refused.
func (s *step) startChild() (_ reply, err error) {
	switch {
	case s.agent.parent != nil:
	case s.session.spawn != nil:
		err = s.bind(s.session.spawn, s.Agent)
	default:
		s.agent.terms, err = s.agent.StartChild(s.ctx, "", s.Agent)
		// Only a child of an earlier launch has terms already.
		if s.agent.terms != "" {
			s.agent.parent = s.session.agents[""]
		}
	}
	s.agent.running = true
	return reply{Specific: specific{Event: s.Name, Context: s.agent.terms}}, err
}

// stopChild checks a child's answer. No hook can rewrite it, so the child is told what to say.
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

// dismiss ends a child that was stopped from outside, of which the client sends no event.
func (s *step) dismiss(child *agent) error {
	if child == nil || child.parent == nil || !child.running {
		return nil
	}
	own := *s
	own.agent, child.running = child, false
	_, err := own.stop()
	return err
}

// taskLabel returns the label of what a background agent or command has to say.
func (s *step) taskLabel(id string) flow.Label {
	if child := s.session.agents[id]; child != nil && child.parent != nil {
		return child.label
	}
	label, known := s.session.outputs[id]
	if !known {
		// A task outlives /clear, so it may be of any session of the launch.
		for _, other := range s.sessions {
			label = label.Combine(other.seen)
		}
	}
	return label
}

const noticeTag = "<task-notification>"

// The client escapes the angle brackets of what it puts between these tags.
var (
	noticeTask   = regexp.MustCompile(`<task-id>([^<]*)</task-id>`)
	noticeResult = regexp.MustCompile(`(?s)<result>(.*)</result>`)
)

// checkNotice passes the news of a background task if the agent holds its label, or if it is an answer that has crossed.
func (s *step) checkNotice(notice string) error {
	var id string
	if match := noticeTask.FindStringSubmatch(notice); match != nil {
		id = match[1]
	}
	problem := s.holds("what the background task reports", s.taskLabel(id))
	if problem == nil {
		return nil
	}
	if child, result := s.session.agents[id], noticeResult.FindStringSubmatch(notice); child != nil && child.parent == s.agent && result != nil {
		crossed, err := child.Answer(s.ctx)
		if err != nil || crossed != nil && strings.TrimSpace(*crossed) == strings.TrimSpace(html.UnescapeString(result[1])) {
			return err
		}
	}
	return problem.Hintf("run the task again in the foreground")
}
