package claude

import (
	"strings"

	"touba/internal/diag"
	"touba/internal/errcode"
)

// The client makes the writes of Write and Edit itself, outside the sandbox, some
// time after the guard has checked the path. A command that ran in between could
// replace the file or a folder above it with a link, and so redirect the write to
// any file of the user's. The host therefore pauses all of the launch's commands
// before it checks the path, and starts no new one, until the call has ended.

// clientWrites reports whether the client may write a file itself for a call.
func (c *call) clientWrites() bool {
	if c.tool == "Bash" {
		return mayBeSedEdit(c.command)
	}
	return writeTools[c.tool]
}

// mayBeSedEdit reports whether a command may be one that the client shows to the user as an edit, and then applies itself.
func mayBeSedEdit(command string) bool { return strings.HasPrefix(strings.TrimSpace(command), "sed") }

// beginWrite pauses the running commands until endWrite is called.
func (h *Host) beginWrite(c *call) error {
	h.writes[c] = true
	for running := range h.shells {
		if running.resume != nil {
			continue
		}
		resume, err := running.process.Pause()
		if err != nil {
			return diag.Errorf(errcode.ClaudePathRefused, "a running command could redirect this write: %v", err).
				Hintf("stop the background commands, or write the file with Bash")
		}
		running.resume = resume
	}
	return nil
}

// endWrite notes that the client will write nothing more for a call, and resumes the commands after the last such call.
func (h *Host) endWrite(c *call) {
	if !h.writes[c] {
		return
	}
	delete(h.writes, c)
	c.endWatch()
	if len(h.writes) > 0 {
		return
	}
	for running := range h.shells {
		if running.resume != nil {
			running.resume()
			running.resume = nil
		}
	}
}

// endWritesOf ends an agent's writes once a later event shows that they are over. The client
// sends no event of its own for a write that the user rejects.
func (h *Host) endWritesOf(a *agent) {
	for c := range h.writes {
		if c.by == a {
			h.endWrite(c)
		}
	}
}

// endEarlierWrites is called for each new call. The client runs a Write or an Edit alone
// among an agent's calls, so that agent's next call shows that the write is over.
func (h *Host) endEarlierWrites(a *agent) {
	for c := range h.writes {
		if c.by == a && writeTools[c.tool] {
			h.endWrite(c)
		}
	}
}

// writeInProgress reports whether a command must wait before it starts.
func (h *Host) writeInProgress(request shellRequest) bool {
	s := h.sessions[request.Session]
	if s == nil {
		return false
	}
	if c := s.waitingCall(request.Command); c != nil {
		// The client runs this command, so it does not apply it as an edit.
		h.endWrite(c)
	} else if s.hasRunningChild() {
		return false // The command is refused, and so need not wait.
	} else if len(s.commands) == 0 {
		// The command is the user's or a skill's, and the client runs neither during a write of the root agent.
		h.endWritesOf(s.agents[""])
	}
	return len(h.writes) > 0
}
