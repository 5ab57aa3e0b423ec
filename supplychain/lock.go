// Package supplychain pins a project's bytes in a lock, finds drift from it,
// signs it, compares two locks, and keeps the private copy of code that handlers
// run from.
//
//	report := supplychain.Verify(layout, supplychain.Demands{Review: true}, supplychain.Host{})
//
// It hashes, and never compiles or runs: what takes a process to learn comes
// from the caller, in a [Host] or a [Provenance]. A lock grants nothing.
package supplychain

import (
	"maps"
	"runtime"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"touba/air"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/internal/jsonenc"
	"touba/internal/mcpdef"
	"touba/manifest"
	"touba/supplychain/internal/authority"
)

const (
	// lockVersion changes with anything that would make an older lock of an unchanged project fail.
	lockVersion = 2
	platform    = runtime.GOOS + "-" + runtime.GOARCH

	relockHint = "restore it; or, if the change is meant, review it and run `touba lock create`"
)

// A Host is what the caller lends to this package. Its functions may be nil.
type Host struct {
	// Interpreter returns the programs outside the project that a handler starts with, as
	// [manifest.Policies.Interpreter] does. Without it, a runtime can be neither pinned nor verified.
	Interpreter func(*manifest.Manifest, air.Ref) ([]string, error)
	// QueryServer starts an MCP server in the sandbox, and returns what it offers. Only [Create] asks.
	QueryServer func(m *manifest.Manifest, server string) (*mcpdef.Server, error)
	// Compile compiles the project in a folder. Without it, the AIR is not compared with its sources.
	Compile func(dir string) (*air.Program, []*diag.Diagnostic)
	// Progress hears of each file that is hashed. The count starts again for each batch.
	Progress func(done, total int)
}

// A Lock is a loaded touba.lock.json.
type Lock struct {
	doc  lockFile
	name string
	data []byte
	// digest covers data.
	digest  string
	checked atomic.Pointer[Report]
}

type lockFile struct {
	Version int `json:"lock_version"`
	// Content is the same on any machine.
	Content content `json:"content"`
	// Platforms pins what is not, under keys like "linux-amd64".
	Platforms  map[string]platformPins `json:"platforms"`
	Review     *review                 `json:"review,omitzero"`
	Provenance *Provenance             `json:"provenance,omitzero"`
}

type content struct {
	Compiler  compiler         `json:"compiler"`
	Authority authority.Record `json:"authority"`
	Sources   []artifact       `json:"sources,omitempty"`
	// AIR is nil in a project that has only a policy.
	AIR      *artifact `json:"air,omitzero"`
	Manifest *artifact `json:"manifest,omitzero"`
	// Policy holds appa.toml and the files that it includes.
	Policy   pins      `json:"policy,omitempty"`
	Handlers []handler `json:"handlers,omitempty"`
	// Servers holds the full definitions of each MCP server, by its name.
	Servers map[string]*mcpdef.Server `json:"mcp_servers,omitempty"`
	// Files holds the code of all handlers, but for native executables.
	Files               pins `json:"files,omitempty"`
	DependencyArtifacts pins `json:"dependency_artifacts,omitempty"`
	// Secrets holds, by the name of each secrets file, where its values come from.
	Secrets map[string]origins `json:"secrets,omitempty"`
}

// compiler names the format that was compiled to. The build of touba differs between machines, so it is in the provenance.
type compiler struct {
	Name       string `json:"name"`
	AIRVersion int    `json:"air_version"`
}

type artifact struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
}

type handler struct {
	Tool       air.Ref  `json:"tool_ref"`
	Command    string   `json:"command"`
	Args       []string `json:"args"`
	Cwd        string   `json:"cwd"`
	Entrypoint string   `json:"entrypoint,omitempty"`
	// Native says that the entrypoint is pinned under Platforms.
	Native bool `json:"native,omitzero"`
	// Code holds the files and folders that are this handler's.
	Code    []string        `json:"code,omitempty"`
	SDK     sdk             `json:"sdk,omitzero"`
	Package packageIdentity `json:"handler_package,omitzero"`
}

type platformPins struct {
	Executables pins `json:"executables,omitempty"`
	// Installed pins the dependencies. Empty means that there are none, and nil that another platform's pins hold here too.
	Installed pins         `json:"installed,omitzero"`
	Runtime   *runtimePins `json:"runtime,omitzero"`
}

// Digest returns the digest of the lock's file.
func (k *Lock) Digest() string { return k.digest }

// Bytes returns the lock's file as it was read, or nil for a nil lock.
func (k *Lock) Bytes() []byte {
	if k == nil {
		return nil
	}
	return k.data
}

// code returns the pins of all handlers' own files on this platform.
func (k *Lock) code() pins {
	executables := k.doc.Platforms[platform].Executables
	if len(executables) == 0 {
		return k.doc.Content.Files
	}
	all := maps.Clone(executables)
	maps.Copy(all, k.doc.Content.Files)
	return all
}

// reviewDigest returns the digest that a review names: that of the RFC 8785 form of the version, content and platforms.
func (f *lockFile) reviewDigest() (string, error) {
	parts := map[string]any{"content": &f.Content, "platforms": f.Platforms}
	// Version 1 left the version out. With it in, a lock that is edited to get the weaker rules of version 1 loses its review.
	if f.Version != 1 {
		parts["lock_version"] = f.Version
	}
	value, err := jsonenc.Canonical(parts, jsontext.AllowInvalidUTF8(false))
	return Digest(value), err
}

func (f *lockFile) encode() ([]byte, error) {
	return json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "))
}

// write replaces the project's lock in one step, or not at all.
func (f *lockFile) write(l *manifest.Layout) error {
	data, err := f.encode()
	if err != nil {
		return unwritable(l.Name(l.Lock), err)
	}
	// A caller's provenance or reviewer could make a lock that does not load.
	if _, err := Parse(l.Name(l.Lock), data); err != nil {
		problem := diag.From(err, errcode.SupplyChainLockInvalid)
		return diag.Errorf(problem.Code, "the new lock would not load: %s", problem.Message).In(l.Name(l.Lock)).Hintf("correct that value; nothing was changed")
	}
	if _, err := files.Replace(l.Lock, append(data, '\n')); err != nil {
		return unwritable(l.Name(l.Lock), err)
	}
	return nil
}

func unwritable(name string, err error) error {
	return diag.Errorf(errcode.SupplyChainLockUnwritable, "cannot write it: %v", files.Cause(err)).In(name).
		Hintf("check the folder's permissions and free space; nothing was changed")
}

// note is the severity of a remark that not even a strict verification fails on.
const note diag.Severity = "note"

func notef(code diag.Code, format string, args ...any) *diag.Diagnostic {
	d := diag.Errorf(code, format, args...)
	d.Severity = note
	return d
}
