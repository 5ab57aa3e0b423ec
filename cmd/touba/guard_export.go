package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"touba/gate/admit"
	"touba/guard"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/trace"
)

func init() { registerGuard(guardExportCommand) }

func guardExportCommand(app *app) *cobra.Command {
	var state string
	cmd := &cobra.Command{
		Use:   "export RUN",
		Short: "Print a guarded trajectory as a test for `touba replay`",
		Long: `Print a trajectory's calls, each with the decision that it got, as a replay test.
The test holds the calls' arguments, so read it before you commit it.

RUN is an identifier, the start of one, or "last".`,
		Example: "  touba guard export last > policy-tests/leak.appa\n  touba replay policy-tests",
		Args:    needs("a run: `touba runs` lists them, and `last` is the newest"),
		RunE: func(_ *cobra.Command, args []string) error {
			var test []byte
			var unfinished string
			err := app.withTracesIn(state, func(store *trace.Store) (err error) {
				test, unfinished, err = guard.Export(store, args[0])
				return err
			})
			if test == nil {
				return cmp.Or(err, trace.UnknownRun(args[0]))
			}
			test, err = app.maskExport(test)
			if err != nil {
				return err
			}
			if _, err := stdout.Write(test); err != nil {
				return files.CannotWrite("standard output", err)
			}
			if unfinished != "" {
				app.report(diag.Warningf(errcode.GuardExportPartial, "the test ends early: %s", unfinished).Hintf("`touba trace %s` shows the rest", args[0]))
			}
			return nil
		},
	}
	stateFlag(cmd, &state)
	return cmd
}

// maskExport masks the secrets that the guard did not know yet when it stored a call.
func (a *app) maskExport(test []byte) ([]byte, error) {
	layout, err := a.layout()
	if err != nil {
		return nil, err
	}
	vault, err := admit.OpenSecrets(layout)
	if err != nil {
		return nil, err
	}
	return []byte(vault.Mask(string(test))), nil
}

// stateFlag lets a command that reads traces read those of a guard that was started with --state.
func stateFlag(cmd *cobra.Command, state *string) {
	cmd.Flags().StringVar(state, "state", "", "read the store in this `folder`, a guard's, and not the project's")
}

// withTracesIn reads the store in a state folder, or the project's for "", if there is one.
func (a *app) withTracesIn(state string, read func(*trace.Store) error) error {
	if state == "" {
		return a.withTraces(read)
	}
	if !trace.Exists(a.inProject(state)) {
		return usageError("this folder has no trace store").In(state).Hintf("give the folder that the guard's --state named")
	}
	store, err := trace.Open(a.inProject(state))
	if err != nil {
		return err
	}
	defer store.Close()
	return read(store)
}
