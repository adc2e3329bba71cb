//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The versions of Landlock that brought each feature.
const (
	sinceRefer    = 2
	sinceTruncate = 3
	sinceTCP      = 4
	sinceScopes   = 6
	sinceThreads  = 8
)

const (
	firstRights = unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1
	readRights  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	writeRights = readRights | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE
	// fileRights are those that can be given for something other than a folder.
	fileRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// landlockVersion returns zero if there is no Landlock.
func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// governed returns all that a version of Landlock is to refuse unless a rule allows it.
func governed(version int) unix.LandlockRulesetAttr {
	all := unix.LandlockRulesetAttr{Handled_access_fs: firstRights}
	if version >= sinceRefer {
		all.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if version >= sinceTruncate {
		all.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= sinceTCP {
		all.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if version >= sinceScopes {
		all.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	return all
}

func restrictFiles(p Policy, version int) error {
	if version == 0 {
		return errors.New("the kernel lacks it, or a container hides it")
	}
	all := governed(version)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&all)), unsafe.Sizeof(all), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	readable, writable := p.paths()
	for rights, paths := range map[uint64][]string{readRights: readable, writeRights: writable} {
		for _, path := range paths {
			if err := addRule(ruleset, path, rights&all.Handled_access_fs); err != nil {
				return err
			}
		}
	}
	return restrictThreads(ruleset, version)
}

// paths returns the files and folders that the process still needs. They need not exist.
func (p Policy) paths() (readable, writable []string) {
	// The cache grows into free memory, and so keeps asking how much there is.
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

// addRule leaves the path open: a rule holds for an inode, and /proc makes new
// ones for files that nobody holds.
func addRule(ruleset uintptr, path string, rights uint64) error {
	descriptor, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // What is not there needs no rule.
	}
	var info unix.Stat_t
	if err := unix.Fstat(descriptor, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(descriptor)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return &os.PathError{Op: "allow", Path: path, Err: errno}
	}
	return nil
}

// restrictThreads has the kernel reach every thread if it can. Otherwise Go's
// runtime does, which it can only in a process without C.
func restrictThreads(ruleset uintptr, version int) error {
	var errno syscall.Errno
	if version >= sinceThreads {
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, unix.LANDLOCK_RESTRICT_SELF_TSYNC, 0)
	} else if _, _, errno = syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0); errno == unix.ENOTSUP {
		return errors.New("with the C library loaded, as for a GPU, it needs Linux 7.0")
	} else if errno == 0 {
		_, _, errno = syscall.AllThreadsSyscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	}
	if errno != 0 {
		return errno
	}
	return nil
}
