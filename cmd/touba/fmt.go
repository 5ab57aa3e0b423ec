package main

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"

	"touba/compiler"
	"touba/internal/diag"
	"touba/internal/files"
	"touba/lang"
	"touba/manifest"
)

func init() { register(fmtCommand) }

func fmtCommand(app *app) *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Format source files",
		Long: `Format src/**/*.tb, or the given files and folders, and list those that change.

Only white space changes. Tabs and other widths of indentation are repaired
where the file can be read in only one way. A file with a syntax error is
reported and left as it is.

Exits 0; 1 if a file has a syntax error, cannot be read or written, or would
change under --check; or 2 for bad usage.`,
		Example: `  touba fmt
  touba fmt --check src/shop`,
		RunE: func(_ *cobra.Command, paths []string) error {
			layout, err := app.layout()
			if err != nil {
				return err
			}
			sources, problems := compiler.ReadSources(layout.Dir, paths)
			anyChanged := false
			for _, source := range sources {
				changed, errs := formatSource(layout, source, check)
				if changed {
					anyChanged = true
					fmt.Fprintln(stdout, diag.Printable(source.Path))
				}
				problems = append(problems, errs...)
			}
			app.report(problems...)
			if len(problems) > 0 || check && anyChanged {
				return exitStatus(exitFailure)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "change nothing; list the files that would change")
	return cmd
}

// formatSource reports whether formatting changes a file. Unless check is set, it also writes the change.
func formatSource(layout *manifest.Layout, source compiler.Source, check bool) (changed bool, problems diag.List) {
	text, problems := lang.Format(source.Path, source.Text)
	if len(problems) > 0 || bytes.Equal(text, source.Text) {
		return false, problems
	}
	if check {
		return true, nil
	}
	if _, err := files.Replace(inProject(layout, source.Path), text); err != nil {
		return false, diag.List{files.CannotWrite(source.Path, err)}
	}
	return true, nil
}
