package guard

import "touba/internal/diag"

const (
	codeEventInvalid   diag.Code = "GuardEventInvalid"
	codeResultUnknown  diag.Code = "GuardResultUnknown"
	codeChildUnknown   diag.Code = "GuardChildUnknown"
	codeRemedyInvalid  diag.Code = "GuardRemedyInvalid"
	codeTooManyCalls   diag.Code = "GuardTooManyCalls"
	codeStateDamaged   diag.Code = "GuardStateDamaged"
	codeKeyUnavailable diag.Code = "GuardKeyUnavailable"
	codeReloadRefused  diag.Code = "GuardReloadRefused"
	codeSwitchedOff    diag.Code = "GuardKillSwitchOn"
	codeNotGuarded     diag.Code = "GuardRunUnknown"
	codeClosed         diag.Code = "GuardClosed"
	codeInternal       diag.Code = "GuardFailed"
)
