package host

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func cores() int {
	var affinity unix.CPUSet
	if unix.SchedGetaffinity(0, &affinity) != nil {
		return runtime.NumCPU()
	}
	var allowed []int
	for cpu := 0; len(allowed) < affinity.Count(); cpu++ {
		if affinity.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return system{os.DirFS("/")}.cores(allowed)
}

func availableMemory() int64 { return system{os.DirFS("/")}.availableMemory() }
