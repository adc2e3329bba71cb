// Package child runs programs that may hang, crash or leave others running.
package child

import (
	"context"
	"os/exec"
	"runtime"
	"time"
)

// reapTime bounds the wait for a killed process. One that is stuck inside a
// kernel driver never ends, and must not hold us with it.
const reapTime = 2 * time.Second

// Run runs cmd to its end. If ctx ends first, Run kills the process with all that
// it started, and returns the context's cause. The process may then still be
// writing to cmd's writers.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	isolate(cmd)
	cmd.WaitDelay = reapTime
	started, ended := make(chan error), make(chan error, 1)
	go func() {
		// Linux kills the process when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			ended <- cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	kill(cmd.Process)
	select {
	case <-ended:
	case <-time.After(reapTime):
	}
	return context.Cause(ctx)
}
