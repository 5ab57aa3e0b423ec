package interp

import (
	"errors"
	"slices"
	"sync/atomic"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/value"
	"touba/trace"
	"touba/trace/event"
)

// A Family is the kind of failure that an `on failure` clause names.
type Family string

// The families. No clause can name familyHost: such a failure says that the
// machine cannot keep its promises, and a program must not hide that.
const (
	familyBusiness  Family = "business"
	familyAuthority Family = "authority"
	familyProvider  Family = "provider"
	familyHandler   Family = "handler"
	familyHost      Family = "host"
)

var families = map[Family][]diag.Code{
	familyBusiness: {
		errcode.RuntimeFailure, errcode.DateValueInvalid, errcode.RecordValueInvalid, errcode.ToolInputSchemaInvalid, errcode.ToolOutputSchemaInvalid,
		errcode.ToolPayloadConstraintViolation, errcode.EffectReceiptInvalid, errcode.EffectOutcomeUnknown, errcode.FlowReaderInvalid, errcode.MemoryMetadataInvalid, errcode.MemoryMetadataLeakDetected,
		errcode.AgentDecisionRequired, errcode.AgentCapabilityDescriptionRequired, errcode.AgentCapabilityArgumentsInvalid, errcode.AgentInterfaceResultTypeMismatch, errcode.AgentCannotComplete,
	},
	familyAuthority: {
		errcode.CompositionCapabilityNotAllowed, errcode.UnauthorizedAgentInvocation, errcode.ToolCapabilityNotGranted,
		errcode.SecretReadGrantMissing, errcode.SecretRequiredButNotBound, errcode.SecretNotResolved, errcode.SecretOriginUnpinned, errcode.SecretHandleRevoked, errcode.SecretHandleExpired, errcode.SecretNotGrantedToAgent,
		errcode.SecretValueInToolArguments, errcode.SecretValueInResult, errcode.SecretValueInUserInteraction,
		errcode.SecretValueInAgentDecisionRequest, errcode.SecretValueInAgentCapabilityDescriptor,
		errcode.AgentCapabilityNotAllowed, errcode.AgentStepLimitExceeded, errcode.MemoryMetadataUnauthorized,
		errcode.MemoryGrantMissing, errcode.MemoryNotGrantedToBinding, errcode.MemoryNotGrantedToOwner, errcode.HandlerSandboxGrantMissing,
		errcode.LoopIterationLimitExceeded, errcode.InvocationDepthLimitExceeded, errcode.ParallelItemLimitExceeded, errcode.ValueSizeLimitExceeded,
		errcode.RunTimeBudgetExceeded, errcode.StepBudgetExceeded, errcode.ToolCallBudgetExceeded, errcode.AgentInvocationBudgetExceeded,
	},
	familyProvider: {
		errcode.AgentDecisionProviderBudgetExceeded, errcode.AgentDecisionProviderTimeout, errcode.AgentDecisionProviderUnavailable,
		errcode.AgentDecisionProviderRetryLimitExceeded, errcode.AgentDecisionProviderRequestRejected, errcode.AgentDecisionProviderRefused,
		errcode.AgentDecisionProviderReplyCutOff, errcode.AgentDecisionProviderSchemaViolation, errcode.AgentDecisionProviderNoSelection,
		errcode.AgentProviderObservationsBudgetExceeded,
	},
	familyHandler: {
		errcode.ToolBindingManifestMissing, errcode.ToolBindingMissing, errcode.MemoryBindingMissing, errcode.ToolHandlerPayloadTooLarge,
		errcode.ToolHandlerOutputTooLarge, errcode.ToolHandlerTimeout, errcode.ToolHandlerProcessError, errcode.ToolHandlerNonZeroExit,
		errcode.ToolHandlerSandboxAccessDenied, errcode.ToolHandlerSdkMissing, errcode.ToolHandlerSdkDependencyMissing,
		errcode.ToolHandlerInvalidJson, errcode.ToolHandlerInvalidResponse, errcode.ToolHandlerReportedError,
		errcode.ToolHandlerMemoryLimitExceeded, errcode.ToolHandlerCpuLimitExceeded, errcode.ToolHandlerProcessLimitExceeded, errcode.ToolHandlerTmpLimitExceeded,
		errcode.McpServerUnavailable, errcode.McpProtocolError, errcode.McpToolUnknown,
	},
}

// FamilyOf returns the family of an error. One that is not listed cannot be caught.
func FamilyOf(code diag.Code) Family {
	for family, codes := range families {
		if slices.Contains(codes, code) {
			return family
		}
	}
	return familyHost
}

// A Failure is an error of the program, placed at its statement and recorded in the trace.
type Failure struct {
	Problem *diag.Diagnostic
	family  Family
}

func (f *Failure) Error() string { return f.Problem.Error() }

// A Stop ends the whole run on purpose.
type Stop struct {
	Reason string
	Site   trace.Site
}

func (s *Stop) Error() string { return s.Reason }

// A Pause says that the run cannot go on in this process.
type Pause struct {
	// Requests names what waits for a person. With none, the host has suspended the run.
	Requests []string
	// Unknown names those that are about a call of unknown outcome, which no failure may hide.
	Unknown []string
	// overrules says that a stop or a failure waits behind the unknown outcomes.
	overrules bool
}

func (p *Pause) Error() string { return "the run is paused" }

// failed turns a diagnostic into the failure of a statement, and lets any other error pass.
func (f *frame) failed(err error, at site) error { return f.failedWith(err, at, event.Details{}) }

func (f *frame) failedWith(err error, at site, details event.Details) error {
	found, ok := errors.AsType[*diag.Diagnostic](err)
	if !ok {
		return err
	}
	problem := *found
	// A place in the manifest gives way to the statement, and follows it as a note.
	if problem.File != "" {
		problem.Notes = append([]diag.Note{{Place: problem.Place, Message: "see here"}}, problem.Notes...)
	}
	problem.Place, problem.Source, problem.Width = at.place, "", 0
	failure := &Failure{&problem, FamilyOf(problem.Code)}

	// What is left of a budget tells what ran before, whatever its label.
	if f.checked && f.spends(problem.Code) {
		failure.family = familyHost
	}

	data := event.FailureDetected.With(event.Failure{Code: problem.Code, Family: string(failure.family), Details: details})
	f.host.Record(trace.Draft{Data: data.In(event.Call{Path: f.pathTo(at.node)}), Site: at.traced(), Message: problem.Message})
	return failure
}

// spends reports whether an error says that something shared by the whole run is used up.
func (f *frame) spends(code diag.Code) bool {
	return code == errcode.ValueSizeLimitExceeded && f.shown.Load() > value.MaxValueSize ||
		slices.ContainsFunc(append(f.counted(), &f.time), func(m *meter) bool { return m.code == code })
}

// catchable reports whether some `on failure` clause could take an error.
func catchable(err error) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.family != familyHost
}

// A guard watches the body of a skill that has `on failure`.
type guard struct {
	outer *guard
	// irreversible is set once a call within the body has changed the outside
	// world, or may have. A fallback could then do the same thing twice.
	irreversible atomic.Bool
}

func (g *guard) noteIrreversible() {
	for ; g != nil; g = g.outer {
		g.irreversible.Store(true)
	}
}

// runGuarded runs a skill's body, and the clause for its failure if there is one.
func (f *frame) runGuarded() (gave bool, err error) {
	if f.checked {
		end := f.watch(true)
		f.see(f.marks...)
		defer func() { f.last.mark = f.last.mark.and(end()) }()
	}
	g := &guard{outer: f.guard}
	f.guard = g
	gave, err = f.proc.body.run(f)
	f.guard = g.outer

	failure, ok := errors.AsType[*Failure](err)
	if !ok || f.proc.rescues[failure.family] == nil {
		return gave, err
	}
	if g.irreversible.Load() {
		failure.Problem.Notef(f.proc.site.place, "`on failure` of %s does not apply, because a call in it has changed the outside world, or may have", f.proc.Ref.Name())
		return false, err
	}
	f.passes = nil
	return f.proc.rescues[failure.family](f)
}
