//go:build !linux

package detect

import "os"

// Other systems have no kfd, so these serve only to replay a Linux machine.

func checkAccess(path string) error {
	_, err := os.Stat(path)
	return err
}

func kernelRelease() string { return "" }

func askKernelIfFused(string) (fused, answered bool) { return false, false }
