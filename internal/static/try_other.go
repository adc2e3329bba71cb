//go:build !linux

package static

import "context"

// Try has nothing to try on a system that does not run Linux programs.
func Try(context.Context, []byte) error { return nil }
