// Package launcher joins executables into the start of a bundle.
//
// One executable for Linux or Windows is that start as it is. Several need a
// shell script to choose among them. So does one for macOS, whose signature
// allows neither a change nor anything after it: the script runs an exact copy.
package launcher

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// Flag is the script's first argument to the runtime. The bundle's path follows.
const Flag = "--bundle"

// Windows is the one target that cannot run the script.
const Windows = "windows/amd64"

// block is the unit in which dd seeks, and the room for the script.
const block = 4096

//go:embed launch.sh
var template string

// machines has what `uname -sm` prints on each target that runs the script.
var machines = map[string]string{
	"linux/amd64":  "'Linux x86_64'",
	"linux/arm64":  "'Linux aarch64' | 'Linux arm64'",
	"darwin/amd64": "'Darwin x86_64'",
	"darwin/arm64": "'Darwin arm64'",
}

// Targets lists the systems that a bundle can be for.
func Targets() []string {
	return []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", Windows}
}

// FileName is what a release calls the runtime for a target.
func FileName(target string) string {
	name := "mkbundle-" + strings.ReplaceAll(target, "/", "-")
	if target == Windows {
		return name + ".exe"
	}
	return name
}

// A Program is the executable for one target.
type Program struct {
	Target string
	Code   []byte
}

// Join returns the start of a bundle, and the offset of each program in it. A
// program at offset zero is started in place; the script copies the others.
func Join(programs []Program) (start []byte, offsets []int, err error) {
	offsets = make([]int, len(programs))
	if len(programs) == 1 && !strings.HasPrefix(programs[0].Target, "darwin/") {
		return programs[0].Code, offsets, nil
	}
	size := block
	for _, p := range programs {
		size += len(p.Code) + block
	}
	start = make([]byte, 0, size)
	if i := slices.IndexFunc(programs, func(p Program) bool { return p.Target == Windows }); i >= 0 {
		start = pad(append(start, programs[i].Code...))
		if err := addShellHeader(start, len(start)/block); err != nil {
			return nil, nil, err
		}
	}
	// Newlines fill the script's block, since shells complain about zeros.
	scriptAt := len(start)
	start = append(start, bytes.Repeat([]byte("\n"), block)...)
	for i, p := range programs {
		if p.Target != Windows {
			start = pad(start)
			offsets[i], start = len(start), append(start, p.Code...)
		}
	}
	copy(start[scriptAt:scriptAt+block], script(programs, offsets))
	return start, offsets, nil
}

func pad(data []byte) []byte { return append(data, make([]byte, -len(data)&(block-1))...) }

func script(programs []Program, offsets []int) string {
	var cases, targets []string
	for i, p := range programs {
		targets = append(targets, p.Target)
		if p.Target != Windows {
			cases = append(cases, fmt.Sprintf("%s) mkb_pick %d %d %d %x ;;",
				machines[p.Target], offsets[i]/block, (len(p.Code)+block-1)/block, len(p.Code), sha256.Sum256(p.Code)))
		}
	}
	return "#!/bin/sh\n" + strings.NewReplacer(
		"@CASES@", strings.Join(cases, "\n"), "@TARGETS@", strings.Join(targets, ", "),
		"@BLOCK@", fmt.Sprint(block), "@FLAG@", Flag, "\r", "", // Git may check the script out with CRLF.
	).Replace(template)
}
