//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

const (
	readRights  = ll.AccessFSReadFile | ll.AccessFSReadDir
	writeRights = readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSMakeReg | ll.AccessFSMakeDir | ll.AccessFSRemoveFile
	// fileRights are those that can be given for something other than a folder.
	fileRights = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
)

func landlockVersion() int {
	version, _ := ll.LandlockGetABIVersion()
	return max(version, 0)
}

// restrictFiles refuses files, TCP and signals to other processes, as far as the kernel can.
// It leaves alone the ioctls of devices, which a driver needs.
func restrictFiles(p Policy) error {
	if landlockVersion() == 0 {
		return errors.New("the kernel lacks it, or a container hides it")
	}
	readable, writable := p.paths()
	config := landlock.Config{HandledAccessFS: landlock.V3.HandledAccessFS, HandledAccessNet: landlock.V4.HandledAccessNet, Scoped: ll.ScopeSignal}
	err := config.BestEffort().Restrict(append(rules(readRights, readable), rules(writeRights, writable)...)...)
	// An older kernel cannot reach every thread, and Go's runtime can only in a process without C.
	if errors.Is(err, unix.ENOTSUP) {
		return errors.New("with the C library loaded, as for a GPU, it needs Linux 7.0")
	}
	return err
}

// paths returns the files and folders that the process still needs. They need not exist.
func (p Policy) paths() (readable, writable []string) {
	// A model that is loaded later is planned for the memory that is free then.
	readable = []string{"/proc/meminfo", "/proc/self/cgroup", "/sys/fs/cgroup", "/sys/devices/system/cpu"}
	if !p.GPU {
		return readable, nil
	}
	readable = append(readable, "/proc", "/sys", "/usr", "/lib", "/lib64", "/opt", "/etc/ld.so.cache", "/dev/urandom")
	for _, folder := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		libraries, _ := filepath.Glob(filepath.Join(folder, "lib*.so*"))
		readable = append(readable, libraries...)
	}
	writable = []string{"/dev/kfd", "/dev/dri", "/dev/dxg", "/dev/nvmap", "/dev/shm", "/dev/null", "/proc/self/task"}
	for _, pattern := range []string{"/dev/nvidia*", "/dev/nvgpu*", "/dev/nvhost*"} {
		devices, _ := filepath.Glob(pattern)
		writable = append(writable, devices...)
	}
	return readable, writable
}

// rules leaves the paths open: a rule holds for an inode, and /proc makes new
// ones for files that nobody holds.
func rules(rights landlock.AccessFSSet, paths []string) (rules []landlock.Rule) {
	for _, path := range paths {
		if _, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
			continue // What is not there needs no rule.
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			rules = append(rules, landlock.PathAccess(rights, path))
		} else {
			rules = append(rules, landlock.PathAccess(rights&fileRights, path))
		}
	}
	return rules
}
