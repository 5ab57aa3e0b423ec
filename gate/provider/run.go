package provider

import (
	"context"
	"errors"

	"touba/gate/launch"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox"
)

// RunProcess runs a provider of the kind "process", and returns what it printed.
func RunProcess(ctx context.Context, spec *launch.Spec, call launch.Call) ([]byte, error) {
	result, err := spec.Run(ctx, call)
	if err != nil {
		return nil, withProviderCode(err)
	}
	if result.Ending == sandbox.Cancelled {
		return nil, context.Cause(ctx)
	}
	if failure := result.Failure(); failure != nil {
		return nil, withProviderCode(failure.Problem.Notef(spec.Place("command"), "the provider is `%s`", spec.CommandLine()))
	}
	return result.Stdout, nil
}

// withProviderCode replaces a handler's error code with a provider's, which decides whether the request is retried.
func withProviderCode(err error) error {
	problem, ok := errors.AsType[*diag.Diagnostic](err)
	if !ok {
		return err
	}
	switch problem.Code {
	case errcode.ToolHandlerTimeout:
		problem.Code = errcode.AgentDecisionProviderTimeout
	case errcode.ToolHandlerNonZeroExit:
		problem.Code, problem.Hint = errcode.AgentDecisionProviderUnavailable, "a provider prints one decision and exits 0"
	case errcode.ToolHandlerProcessError, errcode.ToolHandlerSandboxAccessDenied, errcode.ToolHandlerOutputTooLarge:
		problem.Code = errcode.AgentDecisionProviderUnavailable
	}
	return err
}
