//go:build !windows

package cli

import (
	"errors"
	"syscall"
)

// isClosedPipe reports a write whose reader has gone, as `head` does.
func isClosedPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }
