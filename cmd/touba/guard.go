package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"touba/gate"
	"touba/guard"
	"touba/runner"
	"touba/supplychain"
	"touba/trace"
)

func init() { register(guardCommand) }

// guardCommands makes the subcommands of `guard`. The file of each adds it with registerGuard.
var guardCommands []func(*app) *cobra.Command

func registerGuard(command func(*app) *cobra.Command) { guardCommands = append(guardCommands, command) }

func guardCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "guard",
		Short:   "Put a flow policy in front of an agent that is not written in .tb",
		Example: "  touba guard serve --config appa.toml",
	}
	for _, command := range guardCommands {
		cmd.AddCommand(command(app))
	}
	return group(cmd)
}

// guardFlags are what every way to run a guard shares.
type guardFlags struct {
	config, state   string
	accept, observe bool
	trust           runner.Trust
	// notify is [guard.Options.Notify].
	notify func(runID string, e trace.Event)
}

func (f *guardFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(filledFlag{&f.config}, "config", "the policy's `file` (default appa.toml)")
	flags.Var(filledFlag{&f.state}, "state", "the `folder` for labels and traces (default .touba in the policy's project)")
	flags.BoolVar(&f.accept, "accept-narrowing", false, "take a plain acceptance on the agent's behalf")
	flags.BoolVar(&f.observe, "observe", false, "log what would be blocked, and block nothing")
	flags.BoolVar(&f.trust.Unlocked, "unlocked", false, "use the policy as it is now, whatever the lock pins; the trace says so")
	vouchingFlags(cmd, &f.trust.Demands)
}

// anchorTrustFiles starts the signer's paths where those of the other flags
// do, and not in the policy's project, which they vouch for. It returns them.
func (a *app) anchorTrustFiles(f *guardFlags) (paths []string) {
	s := &f.trust.Demands.Signer
	for _, path := range []*string{&s.Key, &s.Sigstore.TrustedRoot, &s.Sigstore.TUFRoot} {
		if *path != "" {
			*path, _ = filepath.Abs(a.inProject(*path))
			paths = append(paths, *path)
		}
	}
	return paths
}

// admitGuard holds the policy's project to its lock, and to what the flags demand of that.
func (a *app) admitGuard(ctx context.Context, f *guardFlags, project *policyProject) error {
	if err := a.checkGuardState(f); err != nil {
		return err
	}
	a.report(project.config.Warnings...)
	a.anchorTrustFiles(f)
	if project.layout.Locked() {
		_ = supplychain.MarkLocked(project.layout) // A guard with --state may have a read-only project, whose lock this account cannot delete.
	}
	if err := project.checkLock(ctx, f.trust); err != nil || project.lock == nil {
		return err
	}
	a.report(project.lock.Checked().Gaps()...)
	return nil
}

// guardPolicy admits a policy, and prepares its parts.
func (a *app) guardPolicy(ctx context.Context, f *guardFlags, project *policyProject) (guard.Policy, error) {
	if err := a.admitGuard(ctx, f, project); err != nil {
		return guard.Policy{}, err
	}
	parts, release, err := project.openParts()
	return guard.Policy{Config: project.config, Provenance: gate.DescribeLock(project.lock, f.trust.Unlocked), Vault: parts.Vault, Run: parts.Run, Release: release}, err
}

// checkGuardState refuses a --state such as /tmp or a project's root, which the store would close to other accounts.
func (a *app) checkGuardState(f *guardFlags) error {
	dir := a.inProject(f.state)
	info, err := os.Stat(dir)
	if f.state == "" || err != nil || info.Mode().Perm()&0o077 == 0 || trace.Exists(dir) {
		return nil //nolint:nilerr // Opening the store says what is wrong with it.
	}
	if entries, _ := os.ReadDir(dir); len(entries) == 0 && info.Mode()&os.ModeSticky == 0 {
		return nil
	}
	return usageError("this folder is in other use, and the guard's state must be private").In(f.state).
		Hintf("name a new folder, such as %s", filepath.Join(f.state, "guard"))
}

// guardState returns the state folder that the flags name.
func (a *app) guardState(f *guardFlags, project *policyProject) string {
	if f.state == "" {
		return project.layout.State()
	}
	return a.inProject(f.state)
}

// openGuard starts a guard as the flags say. The caller closes it.
func (a *app) openGuard(ctx context.Context, f *guardFlags, project *policyProject) (*guard.Guard, error) {
	policy, err := a.guardPolicy(ctx, f, project)
	if err != nil {
		return nil, err
	}
	g, err := guard.Open(policy, a.guardOptions(f, project))
	if state, absErr := filepath.Abs(a.guardState(f, project)); err == nil && absErr == nil {
		project.layout.Remember(state)
	}
	return g, err
}

func (a *app) guardOptions(f *guardFlags, project *policyProject) guard.Options {
	return guard.Options{State: a.guardState(f, project), AcceptNarrowing: f.accept, Observe: f.observe, Notify: f.notify,
		KillSwitch: func() bool {
			// A switch that cannot be examined counts as on.
			on, err := runner.KillSwitch(project.layout)
			return on || err != nil
		}}
}
