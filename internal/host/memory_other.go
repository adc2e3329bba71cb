//go:build !linux

package host

import "github.com/shirou/gopsutil/v4/mem"

// Linux has its own, since the library knows nothing of a container's limits.
func availableMemory() int64 {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return int64(memory.Available)
}
