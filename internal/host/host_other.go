//go:build !linux && !darwin

package host

import "runtime"

func cores() int { return runtime.NumCPU() }
