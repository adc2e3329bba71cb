//go:build unix

package editor

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// hasInput reports whether a read would return at once.
func hasInput(file *os.File) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, 0)
	return ready > 0
}

func isKeyPress(error) bool { return false }

// allowSignals has a terminal in raw mode send signals for Ctrl-C and Ctrl-Z, and start a line at "\n".
func allowSignals(file *os.File) {
	if modes, err := unix.IoctlGetTermios(int(file.Fd()), getModes); err == nil {
		modes.Lflag |= unix.ISIG
		modes.Oflag |= unix.OPOST
		modes.Iflag |= unix.IXON
		_ = unix.IoctlSetTermios(int(file.Fd()), setModes, modes) // It fails only if the terminal is gone.
	}
}

// stopProcess does what Ctrl-Z does outside raw mode, and returns once the shell resumes the job.
func stopProcess() {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	defer signal.Stop(resumed)
	const ownGroup = 0
	_ = syscall.Kill(ownGroup, syscall.SIGTSTP)
	select {
	case <-resumed:
	case <-time.After(time.Second): // Without a shell to resume it, a job is not stopped.
	}
}
