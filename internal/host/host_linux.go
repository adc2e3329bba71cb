package host

import (
	"cmp"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func cores() int { return system{os.DirFS("/")}.cores(allowed()) }

func topology() Topology { return system{os.DirFS("/")}.topology(allowed()) }

// allowed lists the processors that the process may use.
func allowed() (processors []int) {
	var affinity unix.CPUSet
	known := unix.SchedGetaffinity(0, &affinity) == nil
	for cpu := 0; len(processors) < cmp.Or(affinity.Count(), runtime.NumCPU()); cpu++ {
		if !known || affinity.IsSet(cpu) {
			processors = append(processors, cpu)
		}
	}
	return processors
}

func pin(processors []int) {
	var affinity unix.CPUSet
	for _, cpu := range processors {
		affinity.Set(cpu)
	}
	_ = unix.SchedSetaffinity(0, &affinity) // An unpinned thread is only slower.
}

// A machine that MKBUNDLE_SYSROOT replays has its own memory, as it has its own GPUs.
func availableMemory() int64 {
	return system{os.DirFS(cmp.Or(os.Getenv("MKBUNDLE_SYSROOT"), "/"))}.availableMemory()
}
