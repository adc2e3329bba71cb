//go:build unix

package editor

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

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
