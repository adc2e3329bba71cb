//go:build full

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"mkbundle/internal/launcher"
	"mkbundle/internal/notices"
)

func TestOtherToolsCheckAndUnpackARelease(t *testing.T) {
	programs := map[string][]byte{}
	for _, target := range launcher.Targets() {
		programs[target] = []byte("for " + target)
	}
	folder := t.TempDir()
	t.Chdir("../../..")
	if err := writeArchives(folder, "v1", programs); err != nil {
		t.Fatal(err)
	}
	command := exec.Command("sh", "-ec", "sha256sum -c SHA256SUMS; tar xf *-linux-arm64.tar.gz; unzip *.zip; test -x */mkbundle; ls */docs/*.md")
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for path, want := range map[string]string{
		"mkbundle-v1-linux-arm64/mkbundle":                            "for linux/arm64",
		"mkbundle-v1-linux-arm64/runtimes/mkbundle-windows-amd64.exe": "for windows/amd64",
		"mkbundle-v1-linux-arm64/THIRD-PARTY-NOTICES.txt":             notices.Text,
		"mkbundle-v1-windows-amd64/THIRD-PARTY-NOTICES.txt":           notices.Text,
		"mkbundle-v1-windows-amd64/mkbundle.exe":                      "for windows/amd64",
		"mkbundle-v1-windows-amd64/runtimes/mkbundle-darwin-arm64":    "for darwin/arm64",
	} {
		if got, err := os.ReadFile(filepath.Join(folder, path)); string(got) != want {
			t.Errorf("%s: %q, %v", path, got, err)
		}
	}
}
