// Package host reports how much of the machine this process may use.
package host

import "runtime"

// Cores returns the number of threads worth running for heavy arithmetic: one
// for each physical core that the process may use, within its CPU quota.
func Cores() int { return max(1, min(runtime.NumCPU(), cores())) }

// AvailableMemory returns the bytes that the process can take without swapping
// or passing its container's limit, or zero if that is unknown.
func AvailableMemory() int64 { return availableMemory() }

// A Topology is how the processors that the process may use differ. The zero value says that they do not.
type Topology struct {
	// Nodes has the processors of each NUMA node, if there are several.
	Nodes [][]int
	// NodeCores is the most physical cores in a node, and FastCores the number of
	// physical cores that are not efficiency cores, if there are any of those.
	NodeCores, FastCores int
}

// ReadTopology knows only Linux's.
func ReadTopology() Topology { return topology() }

// Pin keeps the calling goroutine, and its thread, on those processors until it ends.
func Pin(processors []int) {
	runtime.LockOSThread()
	pin(processors)
}
