package errcode

import "touba/internal/diag"

// The codes under "Errors under Claude Code" in docs/errors/claude.md.
const (
	ClaudeLaunchRefused   diag.Code = "ClaudeLaunchRefused"
	ClaudeGuardExposed    diag.Code = "ClaudeGuardExposed"
	ClaudeHooksInactive   diag.Code = "ClaudeHooksInactive"
	ClaudeGuardUnanswered diag.Code = "ClaudeGuardUnanswered"
	ClaudeEventInvalid    diag.Code = "ClaudeEventInvalid"
	ClaudePathRefused     diag.Code = "ClaudePathRefused"
	ClaudeDataUnlabelled  diag.Code = "ClaudeDataUnlabelled"
	ClaudeCallUnsupported diag.Code = "ClaudeCallUnsupported"
	ClaudeCallBusy        diag.Code = "ClaudeCallBusy"
	ClaudeShellRefused    diag.Code = "ClaudeShellRefused"
)
