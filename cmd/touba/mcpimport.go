package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"touba/air"
	"touba/cmd/touba/internal/mcpimport"
	"touba/cmd/touba/internal/scaffold"
	"touba/compiler"
	"touba/flow"
	"touba/flow/appa"
	"touba/flow/trajectory"
	"touba/gate"
	"touba/gate/admit"
	"touba/guard/host"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/mcpdef"
	"touba/manifest"
)

// An importing is one run of `mcp import`. Its exported fields are what --json prints.
type importing struct {
	Server    string           `json:"server"`
	Files     []string         `json:"files"`
	Tools     []mcpimport.Tool `json:"tools,omitempty"`
	Untyped   []string         `json:"untyped,omitempty"`
	Contracts []string         `json:"contracts,omitempty"`

	layout   *manifest.Layout
	manifest *manifest.Manifest
	document []byte
	offered  *mcpdef.Server
	// only holds the tools that --tool names.
	only []string
}

func mcpImportCommand(app *app) *cobra.Command {
	var asPolicy, asJSON, showStderr bool
	im := new(importing)
	cmd := &cobra.Command{
		Use:   "import SERVER",
		Short: "Draft the .tb tools and bindings, or the contracts, of an MCP server",
		Long: `Start a server of the manifest's "mcp_servers" in the sandbox, and ask what it
offers. Write its tools to src/mcp/SERVER.tb, and add their bindings to the
manifest. With --policy, add to the flow policy instead a contract for each tool,
prompt and resource that has none, for ` + "`touba guard mcp`" + `.

Every contract is drafted as blocked, so nothing can be called until you complete
it. What the files already hold stays byte for byte.`,
		Example: "  touba mcp import files --tool read_text_file --tool write_file\n  touba mcp import files --policy",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := im.load(app, args[0]); err != nil {
				return err
			}
			if im.offered, err = surveyServer(cmd.Context(), im.layout, im.manifest, im.Server, showStderr); err != nil {
				return err
			}
			// A server may take long to start, and the files that are added to may have been edited meanwhile.
			if err := im.load(app, args[0]); err != nil {
				return err
			}
			names, err := im.names()
			if err == nil && asPolicy {
				err = im.draftContracts(names)
			} else if err == nil {
				err = im.draftModule(names)
			}
			if err == nil && asJSON {
				printJSON(im)
			} else if err == nil {
				im.print()
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&im.only, "tool", nil, "import only the tool of this `name`; it may be repeated")
	cmd.Flags().BoolVar(&asPolicy, "policy", false, "draft contracts in the flow policy, and no .tb tools")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what was drafted as JSON")
	showStderrFlag(cmd, &showStderr)
	cmd.Flags().StringVar(&app.paths.Manifest, "manifest", "", "the manifest `file` (default touba.manifest.json)")
	cmd.Flags().StringVar(&app.paths.Policy, "config", "", "the flow policy's `file` (default appa.toml)")
	return cmd
}

func (im *importing) load(app *app, server string) (err error) {
	if im.layout, err = app.layout(); err != nil {
		return err
	}
	if im.document, err = manifest.ReadFile(im.layout); err != nil {
		return err
	}
	if im.manifest, err = manifest.Load(im.layout, im.document); err != nil {
		return err
	}
	if err := admit.RequireServers(im.layout, im.manifest); err != nil {
		return err
	}
	if im.Server = server; im.manifest.Servers[server] == nil {
		return diag.Errorf(errcode.McpServerUnknown, "the manifest has no MCP server %q", server).At(im.manifest.Place("mcp_servers")).
			Hintf("it has %s", strings.Join(im.manifest.ServerNames(), ", ")).Suggest(server, im.manifest.ServerNames())
	}
	return nil
}

// names returns the tools to import, sorted.
func (im *importing) names() ([]string, error) {
	all := slices.Sorted(maps.Keys(im.offered.Tools))
	for _, name := range im.only {
		if im.offered.Tools[name] == nil {
			return nil, diag.Errorf(errcode.McpImportRefused, "the MCP server %s has no tool %q", im.Server, name).Hintf("it has %s", strings.Join(all, ", ")).Suggest(name, all)
		}
	}
	return slices.DeleteFunc(all, func(name string) bool { return im.only != nil && !slices.Contains(im.only, name) }), nil
}

func (im *importing) draftModule(names []string) error {
	l, server := im.layout, im.manifest.Processes[manifest.ServerRef(im.Server)]
	source := filepath.Join("src", strings.ReplaceAll(mcpimport.ModuleName(im.Server), ".", "/")+".tb")
	if _, err := os.Lstat(filepath.Join(l.Dir, source)); err == nil {
		return diag.Errorf(errcode.McpImportRefused, "it exists, and may hold contracts that you have completed").In(source).
			Hintf("move it out of src/, import again, and carry the contracts over")
	}
	if len(names) == 0 {
		return diag.Errorf(errcode.McpImportRefused, "the MCP server %s has no tools", im.Server).Hintf("prompts and resources are served by `touba guard mcp`: import them with --policy")
	}
	var chain flow.Chain
	if hasSources(l) {
		if program, _ := compiler.CompileProject(l.Dir); program != nil {
			chain = program.TrustChain
		}
	}
	module := mcpimport.Draft(server, im.offered, names, chain.Names()[0])
	var drafts []scaffold.Draft
	for _, tool := range module.Tools {
		if im.manifest.Bindings[tool.Ref] == nil {
			drafts = append(drafts, scaffold.Draft{
				Tool:    &air.Callable{Ref: tool.Ref, Requires: mcpimport.Grants(server), Secrets: server.Secrets},
				Handler: manifest.Handler{Kind: manifest.KindMCP, Server: im.Server, Tool: tool.Name},
			})
		} else if h := im.manifest.Bindings[tool.Ref].Handler; h.Server != im.Server || h.Tool != tool.Name {
			return diag.Errorf(errcode.McpImportRefused, "%s is bound already, and not to the MCP tool %q", tool.Ref, tool.Name).
				At(im.manifest.PlaceOf(tool.Ref)).Hintf("remove that binding, and import again")
		}
	}
	document, err := scaffold.AddBindings(im.document, drafts)
	if err != nil {
		return files.CannotWrite(l.Name(l.Manifest), err)
	}
	undo, err := writeNew(l.Dir, map[string][]byte{source: module.Source})
	if err != nil {
		return err
	}
	im.Files, im.Tools, im.Untyped = []string{source}, module.Tools, module.Untyped
	changed, err := files.Replace(l.Manifest, document)
	if err != nil {
		undo()
		return files.CannotWrite(l.Name(l.Manifest), err)
	}
	if changed {
		im.Files = append(im.Files, l.Name(l.Manifest))
	}
	return nil
}

func (im *importing) draftContracts(names []string) error {
	policy := new(trajectory.Policy)
	if im.manifest.Policy != nil {
		policy = im.manifest.Policy.Policy
	}
	var subjects []mcpimport.Subject
	add := func(method, name string, about any) {
		id := host.GatewayToolID(im.Server, method, name)
		if text, _ := about.(string); len(policy.Contracts(id)) == 0 {
			subjects, im.Contracts = append(subjects, mcpimport.Subject{ID: id, About: text}), append(im.Contracts, id)
		}
	}
	for _, name := range slices.DeleteFunc(names, host.GatewayReserves) {
		add(gate.CallTool, name, im.offered.Tools[name]["description"])
	}
	if im.only == nil {
		for _, name := range slices.Sorted(maps.Keys(im.offered.Prompts)) {
			add(gate.GetPrompt, name, im.offered.Prompts[name]["description"])
		}
		if im.offered.HasResources {
			add(gate.ListResources, "", "The names of the server's resources, for which clients ask by themselves.")
			add(gate.ReadResource, "", "The contents of a resource. A selector can test its uri.")
		}
	}
	if len(subjects) == 0 {
		return nil
	}

	path, name := im.layout.Policy, im.layout.Name(im.layout.Policy)
	old, err := files.Read(path, air.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		old, err = []byte(mcpimport.EmptyPolicy), nil
	}
	if err != nil {
		return files.CannotWrite(name, err)
	}
	added := string(mcpimport.Contracts(im.Server, subjects, policy.Chain.Names()[0]))
	if strings.Contains(string(old), "\r\n") {
		added = strings.ReplaceAll(added, "\n", "\r\n")
	}
	if _, err := files.Replace(path, slices.Concat(old, []byte(added))); err != nil {
		return files.CannotWrite(name, err)
	}
	// A policy can be written in a way that takes no more tables, and only loading it shows that.
	if _, err := appa.Load(path, im.layout.Name); err != nil {
		_, _ = files.Replace(path, old) // It has just been written.
		return diag.Errorf(errcode.McpImportRefused, "it would not load with the contracts at its end, so it is as it was: %s", diag.From(err, errcode.McpImportRefused).Message).In(name).
			Hintf("write its contracts as [[policy.tool]] tables, and import again")
	}
	im.Files = []string{name}
	return nil
}

func (im *importing) print() {
	if im.Files == nil {
		fmt.Fprintf(stdout, "all that %s offers has a contract, and nothing was written\n", im.Server)
		return
	}
	for _, name := range im.Files {
		fmt.Fprintln(stdout, "wrote", diag.Printable(name))
	}
	for _, tool := range im.Tools {
		fmt.Fprintf(stdout, "  %s is %s\n", tool.Ref.Name(), tool.Name)
	}
	for _, line := range slices.Concat(im.Contracts, im.Untyped) {
		fmt.Fprintln(stdout, " ", line)
	}
	last := "touba guard mcp"
	if im.Tools != nil {
		last = "touba run"
	}
	fmt.Fprintf(stdout, "\nnext:\n  complete the contracts that you need in %s: each is blocked until then\n  touba lock create\n  %s\n", diag.Printable(im.Files[0]), last)
}
