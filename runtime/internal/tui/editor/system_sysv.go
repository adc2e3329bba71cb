//go:build aix || linux || solaris

package editor

import "golang.org/x/sys/unix"

const getModes, setModes = unix.TCGETS, unix.TCSETS
