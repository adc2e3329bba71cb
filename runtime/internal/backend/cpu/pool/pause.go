//go:build amd64 || arm64

package pool

// pause tells the core that this thread is only waiting.
func pause()
