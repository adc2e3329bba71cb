//go:build full

package kernel

import (
	"encoding/binary"
	"encoding/hex"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestEncodings gives llvm-mc the text beside each instruction that the generator spells out.
func TestEncodings(t *testing.T) {
	for arch, flags := range map[string][]string{
		"amd64": {"-triple=x86_64", "-x86-asm-syntax=intel"},
		"arm64": {"-triple=aarch64", "-mattr=+dotprod,+i8mm"},
	} {
		ours := spelledOut(t, arch)
		texts := slices.Sorted(maps.Keys(ours))
		command := exec.Command("llvm-mc", append(flags, "-show-encoding")...)
		command.Stdin = strings.NewReader(strings.Join(texts, "\n"))
		out, err := command.CombinedOutput()
		theirs := regexp.MustCompile(`encoding: \[(.*)\]`).FindAllStringSubmatch(string(out), -1)
		if err != nil || len(texts) == 0 || len(theirs) != len(texts) {
			t.Fatalf("llvm-mc on %d %s instructions: %v\n%.500s", len(texts), arch, err, out)
		}
		for i, text := range texts {
			if want := strings.NewReplacer("0x", "", ",", "").Replace(theirs[i][1]); ours[text] != want {
				t.Errorf("%s is %s, want %s", text, ours[text], want)
			}
		}
	}
}

// spelledOut maps the text of instructions to their bytes, in hexadecimal.
func spelledOut(t *testing.T, arch string) map[string]string {
	line := regexp.MustCompile(`(?:LONG|WORD) \$0x(\w{8})(?:; BYTE \$0x(\w\w))? // (.*)`)
	files, _ := filepath.Glob("*_" + arch + ".s")
	encodings := make(map[string]string)
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range line.FindAllStringSubmatch(string(source), -1) {
			word, _ := hex.DecodeString(m[1])
			encodings[m[3]] = hex.EncodeToString(binary.LittleEndian.AppendUint32(nil, binary.BigEndian.Uint32(word))) + m[2]
		}
	}
	return encodings
}
