//go:build !linux

package child

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

func kill(p *os.Process) {
	_ = p.Kill() // fails only if the process has ended
}
