package admit

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"touba/gate/launch"
	"touba/internal/diag"
	"touba/internal/errcode"
	"touba/internal/files"
	"touba/supplychain"
)

// takeSnapshots copies the code of the project's processes to a private folder, and hashes it as it copies.
// Processes start from the copy, so the bytes that run are those that the lock pins, whatever happens to the project later.
func (p *Project) takeSnapshots(context.Context) (err error) {
	var store string
	switch {
	case !p.startsProcesses():
		return nil
	case p.isFor(Run | surveys):
		store = filepath.Join(p.State, "code")
	case p.isFor(Gateway):
		store = filepath.Join(p.State, "mcp-code")
	default:
		// A policy's project may be a read-only checkout, and a replay has no state folder.
		p.temporaryDir, err = os.MkdirTemp("", "touba-replay-")
		if err != nil {
			return diag.Errorf(errcode.FileUnwritable, "cannot make a temporary folder: %v", files.Cause(err)).Hintf("set TMPDIR to a folder that you can write")
		}
		store = p.temporaryDir
	}
	p.Snapshots, err = supplychain.TakeSnapshots(store, p.Layout, p.Manifest, p.Lock)
	problem, explained := errors.AsType[*diag.Diagnostic](err)
	if explained && p.Lock != nil && problem.Code == errcode.HandlerChanged {
		// The code changed between the lock's check and the copy.
		return p.lockRefusal(p.options.Demands, diag.List{problem})
	}
	return err
}

// Launcher returns what starts the project's processes, from the code and under the policies that were admitted.
func (p *Project) Launcher(showStderr bool) *launch.Launcher {
	launcher := &launch.Launcher{Manifest: p.Manifest, Policies: p.Policies, Snapshots: p.Snapshots, Secrets: p.Secrets, ShowStderr: showStderr}
	// The runner watches the switch itself, and cancels the whole run. A refused launch would be a failure that the program could catch.
	if !p.isFor(Run) {
		launcher.CheckSwitch = p.checkSwitch
	}
	return launcher
}

// Close releases the copy of the code. No process may be started afterwards. A second call does nothing.
func (p *Project) Close() {
	if p.Snapshots != nil {
		p.Snapshots.Close()
	}
	if p.temporaryDir != "" {
		os.RemoveAll(p.temporaryDir)
	}
}
