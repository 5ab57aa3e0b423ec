package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"touba/air"
	"touba/cmd/touba/internal/scaffold"
	"touba/compiler"
	"touba/internal/diag"
	"touba/manifest"
)

func init() { register(manifestCommand) }

func manifestCommand(app *app) *cobra.Command {
	return group(&cobra.Command{
		Use:     "manifest",
		Short:   "Draft the bindings and handlers that a program's tools lack",
		Example: "  touba manifest generate",
	}, manifestGenerateCommand(app))
}

func manifestGenerateCommand(app *app) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Draft a least-privilege binding and a handler for each tool that lacks them",
		Long: `Add a binding for each tool that has none, and write a typed skeleton of each
handler that is missing. What the manifest already holds stays byte for byte, and
no other file is overwritten.

A new binding has just the grants that its tool requires, and empty lists of paths
and hosts, which open nothing. One that passes a secret or allows processes is a
draft: the manifest does not load until you remove its "effect_contract": null.

The language defaults to that of the SDK in handlers/, or else to Python.`,
		Example: "  touba manifest generate\n  touba manifest generate --language javascript",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			layout, err := app.layout()
			if err != nil {
				return err
			}
			var language *scaffold.Language
			if cmd.Flags().Changed("language") {
				language, err = findLanguage(name)
				if err != nil {
					return err
				}
			}
			program, err := app.program(layout, true)
			if err != nil {
				return err
			}
			generation, err := scaffold.Generate(layout, program, language)
			if err != nil {
				return err
			}
			printGeneration(layout, generation)
			return nil
		},
	}
	languageFlag(cmd, &name, "")
	cmd.Flags().StringVar(&app.paths.AIR, "air", "", "read the tools from this AIR `file`, and not from the sources")
	cmd.Flags().StringVar(&app.paths.Manifest, "manifest", "", "the manifest `file` (default touba.manifest.json)")
	return cmd
}

// program returns the project's program, and writes nothing. If compile is set and
// there are sources, it compiles them. Otherwise it reads the AIR.
func (a *app) program(layout *manifest.Layout, compile bool) (*air.Program, error) {
	if problem := a.noProgram(layout); problem != nil {
		return nil, problem
	}
	if compile && a.paths.AIR == "" && hasSources(layout) {
		program, problems := compiler.CompileProject(layout.Dir)
		if program == nil {
			return nil, diag.List(problems)
		}
		return program, nil
	}
	name := layout.Name(layout.AIR)
	data, err := air.ReadFile(layout.AIR, name)
	if err != nil {
		return nil, err
	}
	return air.LoadNamed(name, data)
}

func printGeneration(layout *manifest.Layout, g *scaffold.Generation) {
	if len(g.Files) == 0 && len(g.Drafts) == 0 {
		fmt.Fprintln(stdout, "every tool has a binding, and nothing was written")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(g.Files)) {
		fmt.Fprintln(stdout, "wrote", diag.Printable(layout.Name(filepath.Join(g.Dir, name))))
	}
	var steps []string
	for _, d := range g.Drafts {
		fmt.Fprintf(stdout, "bound %s in %s\n", d.Tool.Ref, layout.Name(layout.Manifest))
		if lists := d.Lists(); len(lists) > 0 {
			steps = append(steps, fmt.Sprintf("fill in %s for %s: an empty list opens nothing", strings.Join(lists, " and "), d.Tool.Ref.Name()))
		}
		if d.NeedsReview() {
			steps = append(steps, fmt.Sprintf(`review the grants of %s, then remove its "effect_contract": null`, d.Tool.Ref.Name()))
		}
	}
	if len(g.Files) > 0 {
		steps = append(steps, "write the handlers")
	}
	if g.Language.Interpreter == "" && len(g.Drafts) > 0 {
		steps = append(steps, scaffold.GoBuild)
	}
	steps = append(steps, "touba describe")
	if layout.Locked() {
		steps = append(steps, "touba lock create")
	}
	fmt.Fprintf(stdout, "\nnext:\n  %s\n", strings.Join(steps, "\n  "))
}
