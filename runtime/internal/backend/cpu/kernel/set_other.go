//go:build !amd64 && !arm64

package kernel

func candidates() []candidate { return nil }
