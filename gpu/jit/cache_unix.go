//go:build unix

package jit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// checkPrivate reports how another user could put a file into the folder.
func checkPrivate(folder string) error {
	for path := folder; ; path = filepath.Dir(path) {
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil {
			return err
		}
		// Above the folder it is enough that others cannot rename what is ours. A
		// home folder is often writable by a group of the user's own.
		open := stat.Mode&unix.S_IWOTH != 0 && stat.Mode&unix.S_ISVTX == 0
		if path == folder {
			open = stat.Mode&(unix.S_IWGRP|unix.S_IWOTH) != 0
			if int(stat.Uid) != os.Geteuid() && stat.Uid != 0 {
				return errors.New("it belongs to another user")
			}
		}
		if open {
			return fmt.Errorf("other users can write to %s", path)
		}
		if path == filepath.Dir(path) {
			return nil
		}
	}
}

func checkWritable(folder string) error { return unix.Access(folder, unix.W_OK) }
