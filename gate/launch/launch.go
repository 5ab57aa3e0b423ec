// Package launch starts sandboxed processes.
package launch

import "touba/sandbox"

// Check returns the refusal that the sandbox would give a policy, without starting a process.
func Check(policy sandbox.Policy) error { return sandbox.Check(policy) }
