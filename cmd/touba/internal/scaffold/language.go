// Package scaffold drafts what a tool needs before it can run: a typed
// skeleton of its handler, and a binding that grants no more than it requires.
// [Generate] writes these into a project. It overwrites no file, and keeps every
// byte that the manifest already has.
package scaffold

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"touba/air"
	"touba/internal/lazy"
	"touba/manifest"
	"touba/sdk"
)

// GoBuild compiles a project's Go handlers into bin/, from the project's folder.
const GoBuild = "go build -C handlers -trimpath -o ../bin/ ./..."

// A Language is a programming language that has a handler SDK.
type Language struct {
	Name string
	// Interpreter is empty for a language that is compiled.
	Interpreter string

	// suffix turns a handler's stem into the path of its source.
	suffix string
	// sdk is the SDK's path within the language's folder of [sdk.Files], and within a handlers' folder.
	sdk      string
	skeleton func(*signature) []byte
}

// Languages lists the languages, the default first.
var Languages = []*Language{
	{"python", "python3", ".py", "touba_sdk.py", pythonSkeleton},
	{"javascript", "node", ".mjs", "touba_sdk.mjs", javascriptSkeleton},
	{"go", "", "/main.go", "touba/touba.go", goSkeleton},
}

// SDK returns where the SDK lies for the handlers in a folder.
func (l *Language) SDK(folder string) string { return path.Join(folder, l.sdk) }

// Support returns the files that all handlers in a folder share, by path.
func (l *Language) Support(folder string) map[string][]byte {
	source, _ := sdk.Files.ReadFile(path.Join(l.Name, l.sdk)) // It is embedded.
	support := map[string][]byte{l.SDK(folder): source}
	if l.Interpreter == "" {
		support[path.Join(folder, "go.mod")] = []byte("module handlers\n\ngo 1.22\n")
	}
	return support
}

// Skeleton returns a handler that has the tool's types, and reports that it is not yet written.
func (l *Language) Skeleton(program *air.Program, tool *air.Callable) []byte {
	return l.skeleton(newSignature(program, tool))
}

// Place returns the path of a new handler's source, and how to start it.
func (l *Language) Place(program *air.Program, tool *air.Callable) (source string, handler manifest.Handler) {
	// Without this suffix, the handler of a tool named Json would hide Python's module of that name.
	stem := snake(tool.Ref.Name()) + "_handler"
	if slices.ContainsFunc(program.Callables, func(other *air.Callable) bool {
		return other != tool && other.Ref.Kind() == air.KindTool && snake(other.Ref.Name()) == snake(tool.Ref.Name())
	}) {
		// Unlike a count, this stays the same as tools are added.
		stem += fmt.Sprintf("_%.3x", sha256.Sum256([]byte(tool.Ref)))
	}
	source = "handlers/" + stem + l.suffix
	if l.Interpreter == "" {
		return source, manifest.Handler{Kind: "process", Command: "bin/" + stem}
	}
	return source, manifest.Handler{Kind: "process", Command: l.Interpreter, Args: []string{source}}
}

// Script returns the script that a handler starts and its language, if the handler is just an interpreter with one script.
func Script(h manifest.Handler) (string, *Language) {
	for _, l := range Languages {
		if len(h.Args) == 1 && path.Base(h.Command) == l.Interpreter && path.Ext(h.Args[0]) == l.suffix {
			return h.Args[0], l
		}
	}
	return "", nil
}

var wordStart = lazy.Regexp(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

// snake turns FetchHTTPPage into fetch_http_page.
func snake(name string) string {
	return strings.ToLower(wordStart().ReplaceAllString(name, "${1}${3}_${2}${4}"))
}
