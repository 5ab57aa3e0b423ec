package errcode

import "touba/internal/diag"

// The codes under "Before a handler starts" in docs/errors/sandbox.md.
const (
	HandlerSandboxUnavailable         diag.Code = "HandlerSandboxUnavailable"
	HandlerSandboxUnsupportedPlatform diag.Code = "HandlerSandboxUnsupportedPlatform"
	HandlerSandboxPathInvalid         diag.Code = "HandlerSandboxPathInvalid"
)

// The codes under "A handler that started" in docs/errors/sandbox.md.
const (
	ToolHandlerSandboxAccessDenied  diag.Code = "ToolHandlerSandboxAccessDenied"
	HandlerSandboxProtectionLost    diag.Code = "HandlerSandboxProtectionLost"
	ToolHandlerMemoryLimitExceeded  diag.Code = "ToolHandlerMemoryLimitExceeded"
	ToolHandlerCpuLimitExceeded     diag.Code = "ToolHandlerCpuLimitExceeded"
	ToolHandlerProcessLimitExceeded diag.Code = "ToolHandlerProcessLimitExceeded"
	ToolHandlerTmpLimitExceeded     diag.Code = "ToolHandlerTmpLimitExceeded"
)
