//go:build amd64 || arm64

package confine

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The filter lists what is refused, not what is allowed, since nobody can list
// the calls of future GPU drivers and Go releases.
//
// That rules out the libraries. libseccomp needs cgo. go-seccomp-bpf gives the calls of another
// architecture the default action, which here is to allow, and it compares all 64 bits of an
// argument of which the kernel reads 32. Either would be a way around a list of refusals.
var (
	refusedCalls = []uint32{
		unix.SYS_EXECVE, unix.SYS_EXECVEAT,
		// A ring makes calls that no filter sees.
		unix.SYS_IO_URING_SETUP,
		// These would have another process, or the kernel, do the work.
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
		unix.SYS_BPF, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
	}
	// attributeCalls change files in ways that Landlock does not govern, or not in its first versions.
	attributeCalls = append([]uint32{
		unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT, unix.SYS_TRUNCATE,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
	}, oldAttributeCalls...)
)

// Offsets in struct seccomp_data. An argument's low half comes first.
const (
	callOffset         = 0
	architectureOffset = 4
	argumentsOffset    = 16
)

// Tests of the accumulator.
const (
	equals  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	atLeast = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
	hasBit  = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
)

// foreignCalls is where the numbers of x86's x32 interface begin.
const foreignCalls = 0x40000000

var (
	refuse = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	allow  = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
)

type program = []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func refuseIf(test uint16, value uint32) program {
	return program{{Code: test, K: value, Jf: 1}, refuse}
}

func refuseUnless(test uint16, value uint32) program {
	return program{{Code: test, K: value, Jt: 1}, refuse}
}

// onArgument has a rule judge one argument of one call.
func onArgument(call, argument uint32, rule program) program {
	body := slices.Concat(program{load(argumentsOffset + 8*argument)}, rule, program{allow})
	return append(program{{Code: equals, K: call, Jf: uint8(len(body))}}, body...)
}

func compile(p Policy) program {
	filter := slices.Concat(
		program{load(architectureOffset)}, refuseUnless(equals, architecture),
		program{load(callOffset)}, refuseIf(atLeast, foreignCalls),
		// This types a command into the user's shell.
		onArgument(unix.SYS_IOCTL, 1, refuseIf(equals, unix.TIOCSTI)),
		// This flag connects without connect.
		onArgument(unix.SYS_SENDTO, 3, refuseIf(hasBit, unix.MSG_FASTOPEN)),
		onArgument(unix.SYS_SENDMSG, 2, refuseIf(hasBit, unix.MSG_FASTOPEN)),
		onArgument(unix.SYS_SENDMMSG, 3, refuseIf(hasBit, unix.MSG_FASTOPEN)),
	)
	calls := slices.Clone(refusedCalls)
	if p.GPU {
		filter = append(filter, onArgument(unix.SYS_SOCKET, 0, refuseUnless(equals, unix.AF_UNIX))...)
	} else {
		calls = append(calls, unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_CONNECT)
	}
	if !p.AllFiles && !p.GPU {
		calls = append(calls, attributeCalls...)
	}
	for _, call := range calls {
		filter = append(filter, refuseIf(equals, call)...)
	}
	return append(filter, allow)
}

func filterCalls(p Policy) error {
	filter := compile(p)
	// Without SPEC_ALLOW, kernels before 5.16 slow the process down against Spectre.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	header := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	switch {
	case errno != 0:
		return errno
	case thread != 0:
		return errors.New("a thread has a filter of its own")
	}
	return nil
}
