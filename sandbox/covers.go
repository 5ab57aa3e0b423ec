package sandbox

import (
	"errors"
	"slices"

	"touba/internal/autorun"
	"touba/internal/diag"
	"touba/internal/errcode"
)

// covers are the exceptions within a policy's grants, as they lie on the disk at one launch.
type covers struct {
	// frozen can be read and not changed, and masked cannot be opened.
	frozen []autorun.File
	masked []string
	// writable holds the real write paths. One that lies in a frozen folder stays writable, since it is listed by name.
	writable []string
}

func findCovers(p Policy) (covers, error) {
	c := covers{writable: reals(locate(slices.Concat(p.Write, p.Workspace.Dirs)...))}
	var err error
	c.frozen, err = autorun.Find(c.writable)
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
