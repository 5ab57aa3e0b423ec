package sandbox

import (
	"errors"
	"slices"

	"touba/internal/autorun"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// exclusions are the paths within a policy's grants that get less access than the grant gives. They depend
// on what is on the disk, so they are found again at each launch.
type exclusions struct {
	// readOnly holds hooks and settings that run outside the sandbox, and masked holds files that cannot be
	// opened.
	readOnly []autorun.File
	masked   []string
	// writable holds the real write paths. One that lies in a read-only folder stays writable, because the
	// operator listed it by name.
	writable []string
}

func findExclusions(p Policy) (exclusions, error) {
	c := exclusions{writable: realPaths(resolveAll(slices.Concat(p.Write, p.Workspace.Dirs)...))}
	var err error
	c.readOnly, err = autorun.Find(c.writable)
	if _, isLink := errors.AsType[*autorun.LinkError](err); isLink {
		return c, diag.Errorf(errcode.HandlerSandboxPathInvalid, "%v, and a process could put hooks or settings there that run outside the sandbox", err).
			Hintf("put the file or folder itself in the link's place, or grant a folder that holds neither")
	}
	if err != nil {
		return c, diag.Errorf(errcode.HandlerSandboxPathInvalid, "%v", err).Hintf("correct it: until then touba cannot know which hooks to protect")
	}
	if p.Bounds.Private != nil {
		c.masked, err = p.Bounds.Private()
	}
	return c, err
}
