package trace

import "touba/internal/diag"

const (
	codeUnavailable diag.Code = "TraceStoreUnavailable"
	codeVersion     diag.Code = "TraceStoreVersionUnsupported"
	codeRunUnknown  diag.Code = "RunUnknown"

	codeEventEdited    diag.Code = "TraceEventEdited"
	codeEventDropped   diag.Code = "TraceEventDropped"
	codeEventReordered diag.Code = "TraceEventReordered"
	codeEventAdded     diag.Code = "TraceEventAdded"
	codeHeadEdited     diag.Code = "TraceHeadEdited"
)

// CodeWriteFailed says that what was recorded could not be made durable.
const CodeWriteFailed diag.Code = "TraceWriteFailed"
