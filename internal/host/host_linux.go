package host

import (
	"cmp"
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

// A machine that MKBUNDLE_SYSROOT replays has its own memory, as it has its own GPUs.
func availableMemory() int64 {
	return system{os.DirFS(cmp.Or(os.Getenv("MKBUNDLE_SYSROOT"), "/"))}.availableMemory()
}
