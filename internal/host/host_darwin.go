package host

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// cores counts performance cores: an efficiency core holds the others back.
func cores() int {
	for _, name := range []string{"hw.perflevel0.physicalcpu", "hw.physicalcpu"} {
		if n, err := unix.SysctlUint32(name); err == nil {
			return int(n)
		}
	}
	return runtime.NumCPU()
}
