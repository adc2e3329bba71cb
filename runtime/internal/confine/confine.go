// Package confine makes a process give up, for good, what a loaded model has no
// need of. It limits what a flaw in a parser or a kernel can lead to.
package confine

import "strings"

// A Policy says what the process keeps. It never keeps the right to start a
// program or to open a network connection.
type Policy struct {
	// GPU keeps what a driver may come back for: its devices and libraries, and Unix sockets.
	GPU bool
	// AllFiles keeps the file system. Without it the process has only its open files.
	AllFiles bool
}

// A Report says what is in force. Its JSON form is documented in docs/deploy.md.
type Report struct {
	Seccomp  bool     `json:"seccomp"`
	Landlock bool     `json:"landlock"`
	Problems []string `json:"problems,omitempty"`
}

// Lines words the report.
func (r Report) Lines() (lines []string) {
	if r.Seccomp {
		lines = append(lines, "seccomp: no programs and no outgoing connections")
	}
	if r.Landlock {
		lines = append(lines, "Landlock: the server opens none of your files")
	}
	if len(r.Problems) > 0 {
		lines = append(lines, "not in force: "+strings.Join(r.Problems, "; "))
	}
	return lines
}
