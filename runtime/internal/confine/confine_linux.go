//go:build amd64 || arm64

package confine

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Apply confines every thread as far as the system can.
func Apply(p Policy) (r Report) {
	// Both mechanisms need no_new_privs on the calling thread, and spread it from there.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return Report{Problems: []string{"no_new_privs was refused: " + err.Error()}}
	}
	worked := func(mechanism string, err error) bool {
		if err != nil {
			r.Problems = append(r.Problems, mechanism+" ("+err.Error()+")")
		}
		return err == nil
	}
	r.Seccomp = worked("seccomp", filterCalls(p))
	if !p.AllFiles {
		r.Landlock = worked("Landlock", restrictFiles(p))
	}
	return r
}
