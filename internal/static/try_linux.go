package static

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// Try starts a patched executable for this machine, and reports if it fails.
// A system that starts no programs from memory cannot tell, which is no failure.
func Try(ctx context.Context, executable []byte) error {
	descriptor, err := unix.MemfdCreate("mkbundle", unix.MFD_CLOEXEC)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(descriptor), "the runtime")
	defer file.Close()
	if _, err := file.Write(executable); err != nil {
		return nil
	}
	command := exec.Command(fmt.Sprint("/proc/self/fd/", descriptor))
	if err := trial(ctx, command); err != nil && command.Process != nil {
		return fmt.Errorf("it fails as a static program (%w)", err)
	}
	return nil
}
