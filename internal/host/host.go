// Package host reports how much of the machine this process may use.
package host

import "runtime"

// Cores returns the number of threads worth running for heavy arithmetic: one
// for each physical core that the process may use, within its CPU quota.
func Cores() int { return max(1, min(runtime.NumCPU(), cores())) }

// AvailableMemory returns the bytes that the process can take without swapping
// or passing its container's limit, or zero if that is unknown.
func AvailableMemory() int64 { return availableMemory() }
