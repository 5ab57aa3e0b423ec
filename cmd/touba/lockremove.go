package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"touba/supplychain"
)

func lockRemoveCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "Delete the lock and its signature, so that the project runs unlocked",
		Long: `Delete the lock, its signature, and the mark in .touba/ that says that the project
has been locked. If only the lock's file is deleted, runs and guards refuse to
start, since that may be an accident or an attack.`,
		Example: "  touba lock remove",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			layout, err := app.layout()
			if err != nil {
				return err
			}
			removed, err := supplychain.Remove(layout)
			for _, name := range removed {
				fmt.Fprintln(stdout, "removed", name)
			}
			if err == nil && len(removed) == 0 {
				fmt.Fprintln(stdout, "the project has no lock")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&app.paths.Lock, "lock", "", "the lock `file` (default touba.lock.json)")
	return cmd
}
