//go:build !linux && !darwin

package host

import "runtime"

func cores() int { return runtime.NumCPU() }

func availableMemory() int64 { return 0 }
