package main

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"touba/air"
	"touba/cmd/touba/internal/scaffold"
	"touba/compiler"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/strictjson"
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
			g := &generation{layout: layout, dir: filepath.Dir(layout.Manifest), files: map[string][]byte{}}
			if g.language = g.languageInUse(); cmd.Flags().Changed("language") {
				if g.language, err = findLanguage(name); err != nil {
					return err
				}
			}
			if g.program, err = app.program(layout, true); err != nil {
				return err
			}
			return g.run()
		},
	}
	languageFlag(cmd, &name, "")
	cmd.Flags().StringVar(&app.paths.AIR, "air", "", "read the tools from this AIR `file`, and not from the sources")
	cmd.Flags().StringVar(&app.paths.Manifest, "manifest", "", "the manifest `file` (default touba.manifest.json)")
	return cmd
}

// program returns the project's program, and writes nothing. It is compiled
// if that is wanted and possible, and is otherwise read from the AIR.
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

// A generation is one run of `manifest generate`.
type generation struct {
	layout   *manifest.Layout
	program  *air.Program
	language *scaffold.Language
	// dir is the manifest's folder, from which its paths and the keys of files start.
	dir    string
	files  map[string][]byte
	drafts []scaffold.Draft
}

func (g *generation) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(g.dir, name))
	return err == nil
}

func (g *generation) languageInUse() *scaffold.Language {
	i := slices.IndexFunc(scaffold.Languages, func(l *scaffold.Language) bool { return g.exists(l.SDK("handlers")) })
	return scaffold.Languages[max(i, 0)]
}

func (g *generation) run() error {
	document, bound, err := g.readManifest()
	if err != nil {
		return err
	}
	for _, tool := range g.program.Callables {
		if tool.Ref.Kind() != air.KindTool {
			continue
		}
		if binding, found := bound[tool.Ref]; !found {
			source, handler := g.language.Place(g.program, tool)
			g.drafts = append(g.drafts, scaffold.Draft{Tool: tool, Handler: handler})
			g.addSkeleton(g.language, tool, "handlers", source)
		} else if script, language := scaffold.Script(binding.Handler); language != nil && !path.IsAbs(script) && !path.IsAbs(binding.Handler.Cwd) {
			script = path.Join(binding.Handler.Cwd, script)
			if real, _, _ := files.Resolve(filepath.Join(g.dir, script)); files.Within(real, g.layout.Dir) {
				g.addSkeleton(language, tool, path.Dir(script), script)
			}
		}
	}

	name := g.layout.Name(g.layout.Manifest)
	if document, err = scaffold.AddBindings(document, g.drafts); err != nil {
		return diag.Errorf(errcode.FileUnwritable, "cannot add to it: %v", err).In(name).Hintf("add the bindings by hand")
	}
	undo, err := writeNew(g.dir, g.files)
	if err != nil {
		return err
	}
	if len(g.drafts) > 0 {
		if _, err := files.Replace(g.layout.Manifest, document); err != nil {
			undo()
			return files.CannotWrite(name, err)
		}
	}
	g.print()
	return nil
}

// readManifest returns the manifest and its bindings. It refuses any defect but an earlier draft that awaits review.
func (g *generation) readManifest() ([]byte, map[air.Ref]manifest.Binding, error) {
	if _, err := os.Lstat(g.layout.Manifest); os.IsNotExist(err) {
		return []byte(scaffold.EmptyManifest), nil, nil
	}
	document, err := manifest.ReadFile(g.layout)
	if err != nil {
		return nil, nil, err
	}
	if _, err := manifest.Load(g.layout, document); err != nil {
		defects := slices.DeleteFunc(diag.All(err, errcode.ProjectInvalid), func(d *diag.Diagnostic) bool { return d.Code == errcode.ToolBindingReviewRequired })
		if len(defects) > 0 {
			return nil, nil, defects
		}
	}
	var file struct {
		Bindings map[air.Ref]manifest.Binding `json:"bindings"`
	}
	doc, err := strictjson.Parse(g.layout.Name(g.layout.Manifest), document, errcode.ProjectInvalid)
	if err == nil {
		err = doc.Decode(&file)
	}
	return document, file.Bindings, err
}

func (g *generation) addSkeleton(language *scaffold.Language, tool *air.Callable, folder, source string) {
	if g.exists(source) || g.files[source] != nil {
		return
	}
	g.files[source] = language.Skeleton(g.program, tool)
	for name, data := range language.Support(folder) {
		if !g.exists(name) {
			g.files[name] = data
		}
	}
}

func (g *generation) print() {
	if len(g.files) == 0 && len(g.drafts) == 0 {
		fmt.Fprintln(stdout, "every tool has a binding, and nothing was written")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(g.files)) {
		fmt.Fprintln(stdout, "wrote", diag.Printable(g.layout.Name(filepath.Join(g.dir, name))))
	}
	var steps []string
	for _, d := range g.drafts {
		fmt.Fprintf(stdout, "bound %s in %s\n", d.Tool.Ref, g.layout.Name(g.layout.Manifest))
		if lists := d.Lists(); len(lists) > 0 {
			steps = append(steps, fmt.Sprintf("fill in %s for %s: an empty list opens nothing", strings.Join(lists, " and "), d.Tool.Ref.Name()))
		}
		if d.NeedsReview() {
			steps = append(steps, fmt.Sprintf(`review the grants of %s, then remove its "effect_contract": null`, d.Tool.Ref.Name()))
		}
	}
	if len(g.files) > 0 {
		steps = append(steps, "write the handlers")
	}
	if g.language.Interpreter == "" && len(g.drafts) > 0 {
		steps = append(steps, scaffold.GoBuild)
	}
	if steps = append(steps, "touba describe"); g.layout.Locked() {
		steps = append(steps, "touba lock create")
	}
	fmt.Fprintf(stdout, "\nnext:\n  %s\n", strings.Join(steps, "\n  "))
}
