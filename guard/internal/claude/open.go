package claude

import (
	"cmp"
	"path/filepath"
	"slices"

	"touba/flow/appa"
	"touba/gate/admit"
	"touba/guard"
)

// OpenGuard opens the guard for a launch, and fills in the paths that the agent must not read or write.
// namedPolicy is the policy's absolute path as the user gave it, with any links that the agent could replace.
//
// The paths are checked before the guard opens, so that a refusal leaves no state in the agent's folder.
func (o *Options) OpenGuard(config *appa.Config, namedPolicy string, options guard.Options) (*guard.Guard, error) {
	project, err := admit.FindProject(options.Layout, config, options.State)
	if err != nil {
		return nil, err
	}
	state, err := filepath.Abs(cmp.Or(options.State, project.State()))
	if err != nil {
		return nil, err
	}
	secrets, err := project.Hidden()
	if err != nil {
		return nil, err
	}
	// The state holds the labels and what the agent was not shown.
	o.Hidden = slices.Concat(secrets, []string{state})
	// An agent that could write the policy, its lock or the signer's key could choose its own rules for the next launch.
	signerFiles := admit.AnchorSigner(&options.Demands.Signer, o.Dir)
	o.Protected = slices.Concat(admit.PolicyFiles(project, config), []string{namedPolicy}, signerFiles)
	if err := o.checkPaths(); err != nil {
		return nil, err
	}
	return guard.Open(guard.Policy{Config: config}, options)
}
