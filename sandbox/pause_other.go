//go:build !linux

package sandbox

import "errors"

// Pause needs Linux.
func (p *Process) Pause() (resume func(), err error) { return nil, errors.ErrUnsupported }
