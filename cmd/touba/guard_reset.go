package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"touba/guard"
	"touba/guard/host"
	"touba/manifest"
	"touba/trace"
)

func init() { registerGuard(guardResetCommand) }

func guardResetCommand(app *app) *cobra.Command {
	var state, name string
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Give the clients of `touba guard mcp` a clean label",
		Long: `Clear the label, the effects and the denials that the gateway keeps across
restarts. Start a new conversation in each client first: a model that still
holds restricted data could send it anywhere afterwards.

The gateway may be running. The trace records the reset.`,
		Example: "  touba guard reset\n  touba guard reset -C ~/project --trajectory desk",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var run string
			var found bool
			err := app.withTracesIn(state, func(store *trace.Store) (err error) {
				run, found, err = guard.Reset(store, host.GatewayTrajectory(name))
				return err
			})
			if err != nil {
				return err
			}
			if !found {
				return usageError("no gateway has kept a label here under this name, so nothing was reset").
					Hintf("give the -C, --state and --trajectory of the gateway; its block message has the whole command")
			}
			fmt.Fprintf(stdout, "The trajectory %s has a clean label.\n", run)
			return nil
		},
	}
	cmd.Flags().Var(filledFlag{&state}, "state", "the gateway's state `folder`, if it is not the project's")
	cmd.Flags().Var(filledFlag{&name}, "trajectory", "the `name` that the gateway was given, if any")
	return cmd
}

// resetCommandLine returns the command that resets a gateway's trajectory, from any folder.
func resetCommandLine(l *manifest.Layout, state, trajectory string) string {
	line := "touba guard reset -C " + shellWord(l.Dir)
	if state != l.State() {
		state, _ = filepath.Abs(state)
		line += " --state " + shellWord(state)
	}
	if trajectory != "" {
		line += " --trajectory " + shellWord(trajectory)
	}
	return line
}
