package gate

import (
	"cmp"
	"context"
	"strings"
	"time"

	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/sandbox"
	"touba/trace/event"
)

// launch runs the process under its policy, with env added to its environment.
// It calls ready when the sandbox stands and the command has not yet started.
func (p *passage) launch(ctx context.Context, env []string, ready func() error) (*sandbox.Result, error) {
	if p.policy.Unconfined {
		if err := p.Snapshots.Recheck(p.Tool.Ref); err != nil {
			return nil, err
		}
	}
	result, err := sandbox.Run(ctx, p.policy, sandbox.Call{
		Stdin:     p.request,
		Env:       append(p.Snapshots.Environment(p.policy.Unconfined), env...),
		MaxOutput: p.binding.MaxPayloadBytes,
		Timeout:   time.Duration(p.binding.TimeoutMS) * time.Millisecond,
		Ready: func(e sandbox.Enforcement) error {
			p.recordExecution(event.Execution{Phase: "dispatch", Status: "accepted", Isolation: new(p.isolation(e))})
			return ready()
		},
		Connecting: func(c sandbox.Connection) error { return p.recordConnection(c.MaskSecrets(env)) },
	})
	if err == nil && result.Refused != nil {
		*result.Refused = result.Refused.MaskSecrets(env)
	}
	return result, err
}

// isolation says which layers and limits are really in force.
func (p *passage) isolation(e sandbox.Enforcement) event.Isolation {
	limits := map[string]event.Limit{}
	for key, limit := range sandbox.NewLimits(p.binding.Sandbox.Limits).All() {
		limits[key] = event.Limit{Value: limit.Value, EnforcedBy: cmp.Or(strings.Join(e.Limits[key], "+"), "none")}
	}
	return event.Isolation{Backend: e.Backend, LandlockABI: e.LandlockABI, Limits: limits}
}

// recordConnection lets a connection be made only once it is on the disk.
func (p *passage) recordConnection(c sandbox.Connection) error {
	p.record(ConnectionEvent(c))
	return p.Trace.Sync()
}

// ConnectionEvent returns the event that records a connection, or its refusal.
func ConnectionEvent(c sandbox.Connection) event.Data {
	connection := event.Connection{Via: c.Via, Reason: string(c.Refusal)}
	if c.To.Port != 0 {
		connection.Endpoint = &event.Endpoint{Host: c.To.Host, Port: int(c.To.Port)}
	}
	for _, address := range c.Addresses {
		connection.Addresses = append(connection.Addresses, address.String())
	}
	if c.Refusal != "" {
		return event.NetworkConnectionRefused.With(connection)
	}
	return event.NetworkConnectionAuthorized.With(connection)
}

// explainEnding returns the failure of a process that did not exit with status 0, or nil.
func (p *passage) explainEnding(result *sandbox.Result) *diag.Diagnostic {
	name := p.Tool.Ref.Name()
	switch {
	case result.Ending == sandbox.TimedOut:
		return p.withStderr(result, diag.Errorf(errcode.ToolHandlerTimeout, "the handler of %s was still running after %d ms, and was ended", name, p.binding.TimeoutMS).
			Hintf(`see what it waits for, or raise the binding's "timeout_ms"`))
	case result.Ending == sandbox.StdoutOverflowed || result.Ending == sandbox.StderrOverflowed:
		stream := "standard output"
		if result.Ending == sandbox.StderrOverflowed {
			stream = "standard error"
		}
		return diag.Errorf(errcode.ToolHandlerOutputTooLarge, "the handler of %s wrote more than %d bytes to %s, and was ended", name, p.binding.MaxPayloadBytes, stream).
			Hintf(`print less, or raise the binding's "max_payload_bytes"`)
	case result.Ending == sandbox.ProtectionLost:
		return diag.Errorf(errcode.HandlerSandboxProtectionLost, "the handler of %s was ended, because a file that the sandbox protects in its granted folders was replaced from outside", name).
			Hintf("saving a repository's configuration or a .env file does that: check what the call has done so far, and make it again")
	case result.Ending != sandbox.Exited:
		return p.withStderr(result, p.overLimit(result.Ending))
	case result.ExitCode != 0:
		return p.explainExit(result)
	}
	return nil
}

// overLimit returns the failure for one of the endings that a limit causes.
func (p *passage) overLimit(ending sandbox.Ending) *diag.Diagnostic {
	limits := p.policy.Limits
	code, key, limit, unit := errcode.ToolHandlerMemoryLimitExceeded, "memory_mb", limits.MemoryMB, "MiB of memory"
	switch ending {
	case sandbox.CPUExceeded:
		code, key, limit, unit = errcode.ToolHandlerCpuLimitExceeded, "cpu_ms", limits.CPUMS, "ms of CPU time"
	case sandbox.ProcessesExceeded:
		code, key, limit, unit = errcode.ToolHandlerProcessLimitExceeded, "processes", limits.Processes, "processes, or their threads"
	case sandbox.TmpExceeded:
		code, key, limit, unit = errcode.ToolHandlerTmpLimitExceeded, "tmp_mb", limits.TmpMB, "MiB in /tmp"
	}
	p.Details = event.Details{Limit: key, LimitValue: limit.Value}
	return diag.Errorf(code, "the handler of %s needed more than its limit of %d %s", p.Tool.Ref.Name(), limit.Value, unit).
		Hintf(`if it should have more, raise %q under the sandbox's "limits"`, key)
}
