package gate

import "touba/internal/diag"

// Refusals and failures of a call to an MCP server.
const (
	codeServerUnavailable diag.Code = "McpServerUnavailable"
	codeProtocolError     diag.Code = "McpProtocolError"
	codeToolUnknown       diag.Code = "McpToolUnknown"
	codeDefinitionChanged diag.Code = "McpDefinitionChanged"
	codePathOutside       diag.Code = "McpPathNotGranted"
	codePathChanged       diag.Code = "McpPathChanged"
)
