//go:build full && linux && amd64

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// windowsPacker builds mkbundle for Windows with a limit of 1 byte in the place of 4 GiB.
func windowsPacker(t *testing.T) string {
	t.Helper()
	path := absolute(t, "../bundler/layout.go")
	source, err := os.ReadFile(path)
	must(t, err)
	lowered := harness.File(t, "layout.go", bytes.Replace(source, []byte("= 4 << 30"), []byte("= 1"), 1))
	overlay, err := json.Marshal(harness.JSON{"Replace": harness.JSON{path: lowered}})
	must(t, err)
	return buildWith(t, filepath.Join(t.TempDir(), "mkbundle.exe"), []string{"GOOS=windows"}, "-overlay", harness.File(t, "overlay.json", overlay))
}

func (s systems) sideFiles(t *testing.T) {
	packer, folder := windowsPacker(t), t.TempDir()
	inFolder := func(args ...string) harness.Result {
		command := wine(t, args...)
		command.Dir = folder
		return command.Run(t)
	}
	other := tiny
	other.FeedForward = 64
	said := inFolder(with([]string{packer, "create", "other=" + harness.Model(t, other), "tiny=" + harness.Model(t, tiny), "-o", "team.exe", "--"}, eightTokens...)...)
	said.OK(t)
	beside, _ := filepath.Glob(filepath.Join(folder, "weights-*.gguf"))
	if len(beside) != 2 {
		t.Fatalf("the weights are in %q", beside)
	}
	says(t, said.Stderr, filepath.Base(beside[0]), filepath.Base(beside[1]))
	if chosen, first := inFolder("team.exe", "-m", "tiny").OK(t), inFolder("team.exe").OK(t); chosen != s.want || first == s.want {
		t.Errorf("the models say %q and %q; the second should say %q", first, chosen, s.want)
	}
	// Windows replaces no file that is mapped, as the bundle and its weights are here.
	inFolder(packer, "update", "team.exe", "--keep-runtime", "--remove", "other").OK(t)
	if got := inFolder("team.exe").OK(t); got != s.want {
		t.Errorf("after the update it says %q, want %q", got, s.want)
	}
	bundle := filepath.Join(folder, "team.exe")
	harness.Run(t, harness.Mkbundle(t), "verify", bundle).OK(t)
	must(t, os.Remove(beside[0]))
	must(t, os.Remove(beside[1]))
	harness.Run(t, harness.Mkbundle(t), "verify", bundle).Refused(t, 1, "must be in the same folder")
}
