package pool

import "golang.org/x/sys/unix"

// yield offers the core to another thread. runtime.Gosched would only offer it to another goroutine.
func yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
