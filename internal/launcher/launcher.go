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

	"mkbundle/internal/mmap"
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

// Join returns the start of a bundle in pieces, which share the programs' memory,
// and the offset of each program in it. A program at offset zero is started in
// place; the script copies the others.
func Join(programs []Program) (pieces [][]byte, offsets []int64, err error) {
	offsets = make([]int64, len(programs))
	if len(programs) == 1 && !strings.HasPrefix(programs[0].Target, "darwin/") {
		return [][]byte{programs[0].Code}, offsets, nil
	}
	var size int64
	add := func(piece []byte) { pieces, size = append(pieces, piece), size+int64(len(piece)) }
	pad := func() { add(make([]byte, -size&(block-1))) }
	if i := slices.IndexFunc(programs, func(p Program) bool { return p.Target == Windows }); i >= 0 {
		code := programs[i].Code
		header, err := shellHeader(code, blocks(code))
		if err != nil {
			return nil, nil, err
		}
		add(header)
		add(code[len(header):])
		pad()
	}
	// Newlines fill the script's block, since shells complain about zeros.
	scriptBlock := bytes.Repeat([]byte("\n"), block)
	add(scriptBlock)
	for i, p := range programs {
		if p.Target != Windows {
			pad()
			offsets[i] = size
			add(p.Code)
		}
	}
	copy(scriptBlock, script(programs, offsets))
	return pieces, offsets, nil
}

func blocks(code []byte) int { return (len(code) + block - 1) / block }

func script(programs []Program, offsets []int64) string {
	var cases, targets []string
	for i, p := range programs {
		targets = append(targets, p.Target)
		if p.Target != Windows {
			cases = append(cases, fmt.Sprintf("%s) mkb_pick %d %d %d %x ;;",
				machines[p.Target], offsets[i]/block, blocks(p.Code), len(p.Code), sha256.Sum256(p.Code)))
			mmap.Evict(p.Code)
		}
	}
	return "#!/bin/sh\n" + strings.NewReplacer(
		"@CASES@", strings.Join(cases, "\n"), "@TARGETS@", strings.Join(targets, ", "),
		"@BLOCK@", fmt.Sprint(block), "@FLAG@", Flag, "\r", "", // Git may check the script out with CRLF.
	).Replace(template)
}
