package child

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the process a group of its own, and ends it when we end.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func kill(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL) // fails only if the group has ended
}
