// Package external starts the commands of a flow policy as the gate starts a
// handler: from a snapshot of their code, in the sandbox, with the manifest's grants.
package external

import (
	"context"
	"time"

	"touba/flow/appa"
	"touba/gate/consult"
	"touba/manifest"
	"touba/sandbox"
	"touba/supplychain"
)

// Runner returns what starts the commands of the manifest's policy. The caller
// has checked the lock, and keeps the snapshots open while it is in use.
func Runner(m *manifest.Manifest, policies *manifest.Policies, snapshots *supplychain.Snapshots) consult.Runner {
	return func(ctx context.Context, part appa.Service, call sandbox.Call) (*sandbox.Result, error) {
		ref := manifest.PartRef(part)
		binding := m.Processes[ref]
		code, err := snapshots.Dir(ref)
		if err != nil {
			return nil, err
		}
		// No tool declares what a command requires, so it has all that it is granted.
		policy, err := policies.For(ctx, ref, binding.Grants, code)
		if err == nil && policy.Unconfined {
			err = snapshots.Recheck(ref)
		}
		if err != nil {
			return nil, err
		}
		call.Env = append(call.Env, snapshots.Environment(policy.Unconfined)...)
		call.MaxOutput, call.Timeout = binding.MaxPayloadBytes, time.Duration(binding.TimeoutMS)*time.Millisecond
		return sandbox.Run(ctx, policy, call)
	}
}
