package scaffold

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/strictjson"
	"touba/manifest"
)

// A Generation is what `manifest generate` has written.
type Generation struct {
	layout  *manifest.Layout
	program *air.Program
	// Language is that of the new handlers.
	Language *Language
	// Dir is the manifest's folder. The manifest's paths and the keys of Files are relative to it.
	Dir    string
	Files  map[string][]byte
	Drafts []Draft
}

// Generate drafts a binding for each tool that has none, and a skeleton for each handler that is missing.
// If language is nil, it takes that of the SDK in the project, or else the default.
func Generate(layout *manifest.Layout, program *air.Program, language *Language) (*Generation, error) {
	g := &Generation{layout: layout, program: program, Dir: filepath.Dir(layout.Manifest), Files: map[string][]byte{}}
	g.Language = cmp.Or(language, g.languageInUse())
	return g, g.run()
}

func (g *Generation) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(g.Dir, name))
	return err == nil
}

func (g *Generation) languageInUse() *Language {
	i := slices.IndexFunc(Languages, func(l *Language) bool { return g.exists(l.SDK("handlers")) })
	return Languages[max(i, 0)]
}

func (g *Generation) run() error {
	document, bound, err := g.readManifest()
	if err != nil {
		return err
	}
	for _, tool := range g.program.Callables {
		if tool.Ref.Kind() != air.KindTool {
			continue
		}
		if binding, found := bound[tool.Ref]; !found {
			source, handler := g.Language.Place(g.program, tool)
			g.Drafts = append(g.Drafts, Draft{Tool: tool, Handler: handler})
			g.addSkeleton(g.Language, tool, "handlers", source)
		} else if script, language := Script(binding.Handler); language != nil && !path.IsAbs(script) && !path.IsAbs(binding.Handler.Cwd) {
			script = path.Join(binding.Handler.Cwd, script)
			// A skeleton is never written outside the project, wherever the manifest points.
			if real, _, _ := files.Resolve(filepath.Join(g.Dir, script)); files.Within(real, g.layout.Dir) {
				g.addSkeleton(language, tool, path.Dir(script), script)
			}
		}
	}

	name := g.layout.Name(g.layout.Manifest)
	document, err = AddBindings(document, g.Drafts)
	if err != nil {
		return diag.Errorf(errcode.FileUnwritable, "cannot add to it: %v", err).In(name).Hintf("add the bindings by hand")
	}
	undo, err := WriteNew(g.Dir, g.Files)
	if err != nil {
		return err
	}
	if len(g.Drafts) > 0 {
		if _, err := files.Replace(g.layout.Manifest, document); err != nil {
			undo()
			return files.CannotWrite(name, err)
		}
	}
	return nil
}

// readManifest returns the manifest and its bindings. It refuses an invalid manifest, unless the only problem is a draft that awaits review.
func (g *Generation) readManifest() ([]byte, map[air.Ref]manifest.Binding, error) {
	if _, err := os.Lstat(g.layout.Manifest); os.IsNotExist(err) {
		return []byte(EmptyManifest), nil, nil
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

func (g *Generation) addSkeleton(language *Language, tool *air.Callable, folder, source string) {
	if g.exists(source) || g.Files[source] != nil {
		return
	}
	g.Files[source] = language.Skeleton(g.program, tool)
	for name, data := range language.Support(folder) {
		if !g.exists(name) {
			g.Files[name] = data
		}
	}
}
