//go:build full && linux && amd64

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/launcher"
)

func TestOtherTargets(t *testing.T) {
	t.Parallel()
	s := systems{want: answer(t), runtimes: t.TempDir()}
	for _, target := range []string{"linux/arm64", "darwin/arm64", "darwin/amd64", "windows/amd64"} {
		system, processor, _ := strings.Cut(target, "/")
		buildWith(t, filepath.Join(s.runtimes, launcher.FileName(target)), []string{"GOOS=" + system, "GOARCH=" + processor})
	}
	t.Run("arm64 under QEMU", s.arm64)
	t.Run("Windows under Wine", s.windows)
	t.Run("weights beside a Windows bundle", s.sideFiles)
	t.Run("packing takes little memory", s.memory)
	t.Run("macOS gets an exact copy", s.macOS)
	t.Run("shell script", func(t *testing.T) { s.portable(t, "linux/arm64,linux/amd64") })
	t.Run("Windows program and shell script", func(t *testing.T) {
		s.onWine(t, s.portable(t, "linux/amd64,linux/arm64,darwin/arm64,windows/amd64"))
	})
}

// systems has a folder of runtimes, and the answer that all must give.
type systems struct{ want, runtimes string }

func (s systems) pack(t *testing.T, targets string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mon modèle.exe")
	if said := packWith(t, harness.Mkbundle(t), path, "--target", targets, "--runtime", s.runtimes); strings.Contains(said, "Warning") {
		t.Error(said)
	}
	harness.Run(t, harness.Mkbundle(t), "verify", path).OK(t)
	harness.Run(t, onPath(t, "unzip"), "-t", path).OK(t)
	return path
}

// There is no C library for arm64 here, so this passes only with the static start.
func (s systems) arm64(t *testing.T) {
	answers(t, s.want, harness.Command{Path: onPath(t, "qemu-aarch64-static"), Args: []string{s.pack(t, "linux/arm64")}})
}

func (s systems) windows(t *testing.T) {
	bundle := s.pack(t, "windows/amd64")
	s.onWine(t, bundle)
	if report := wine(t, bundle, "doctor", "--json").Run(t).OK(t); !regexp.MustCompile(`"available_bytes":[1-9]`).MatchString(report) {
		t.Errorf("no free memory is reported: %s", report)
	}
	// Go takes Ctrl-Z on a console for the end of the input.
	term := onTerminal(t, wine(t, bundle, "--chat"))
	term.Await(t, &term.screen, editing)
	term.press(t, "\x1a/context\r")
	term.Await(t, &term.screen, `hold 0 turns`)
	term.press(t, "/exit\r")
	term.Wait(t).OK(t)
}

func wine(t *testing.T, args ...string) harness.Command {
	env := []string{"WINEPREFIX=" + installed(t, "wine"), "WINEDEBUG=-all", "HOME=" + t.TempDir(), "LANG=C.UTF-8"}
	// A program fails to start while the last one's server is shutting down.
	harness.Command{Path: "/usr/lib/wine/wineserver", Args: []string{"--wait"}, Env: env}.Run(t).OK(t)
	return harness.Command{Path: "/usr/lib/wine/wine64", Args: args, Env: env}
}

func (s systems) onWine(t *testing.T, bundle string) {
	if got := wine(t, bundle).Run(t); got.OK(t) != s.want {
		t.Errorf("got %+v, want %q", got, s.want)
	}
}

// memory reads the peak from GNU time. The test's own would count in that of a direct child.
func (s systems) memory(t *testing.T) {
	bundle, report := filepath.Join(t.TempDir(), "team.exe"), filepath.Join(t.TempDir(), "peak")
	for _, args := range [][]string{
		{"create", "a=" + harness.RealModel, "b=" + harness.RealBundle(t, "f16"), "c=" + realWeights(t, "f16"), "--quant", "c=q4_0",
			"--target", "all", "--runtime", s.runtimes, "--no-ptx", "-o", bundle},
		{"update", bundle, "--keep-runtime", "--remove", "b"},
	} {
		harness.Command{
			Path: "/usr/bin/time", Args: with([]string{"-f", "%M", "-o", report, harness.Mkbundle(t)}, args...),
			Env: os.Environ(), Timeout: 10 * time.Minute,
		}.Run(t).OK(t)
		text, err := os.ReadFile(report)
		must(t, err)
		peak := 1024 * number(t, string(text), `(\d+)`)
		if t.Logf("%s takes %.0f MB", args[0], peak/1e6); peak >= 100e6 {
			t.Error("that is not under 100 MB")
		}
	}
}

// unpackOn runs a bundle's script on a machine whose uname says otherwise. It returns
// the runtime that the script has unpacked, which cannot start here.
func unpackOn(t *testing.T, machine, bundle string) string {
	t.Helper()
	uname, cache := harness.File(t, "uname", []byte("#!/bin/sh\necho "+machine)), t.TempDir()
	must(t, os.Chmod(uname, 0o755))
	harness.Command{Path: "/bin/sh", Args: []string{bundle}, Env: []string{"PATH=" + filepath.Dir(uname) + ":/usr/bin:/bin", "MKBUNDLE_CACHE=" + cache}}.Run(t)
	unpacked, _ := filepath.Glob(cache + "/runtimes/*")
	return strings.Join(unpacked, " ")
}

func sameFiles(t *testing.T, a, b string) bool {
	t.Helper()
	first, err := os.ReadFile(a)
	must(t, err)
	second, err := os.ReadFile(b)
	must(t, err)
	return bytes.Equal(first, second)
}

func (s systems) macOS(t *testing.T) {
	bundle := s.pack(t, "darwin/arm64")
	if unpacked := unpackOn(t, "Darwin arm64", bundle); !sameFiles(t, unpacked, filepath.Join(s.runtimes, "mkbundle-darwin-arm64")) {
		t.Error("the runtime changed, which breaks its signature")
	}
	harness.Command{Path: bundle, Env: []string{"PATH=/usr/bin:/bin"}}.Run(t).Refused(t, 1, "is for darwin/arm64", "Linux x86_64")
}

func (s systems) portable(t *testing.T, targets string) string {
	bundle, home := s.pack(t, targets), t.TempDir()
	path := "PATH=/usr/bin:/bin"
	for _, shell := range [][]string{{"dash"}, {"bash"}, {"busybox", "sh"}} {
		for _, env := range [][]string{{path, "HOME=" + home}, {path, "TMPDIR=" + t.TempDir()}} {
			answers(t, s.want, harness.Command{Path: onPath(t, shell[0]), Args: with(shell[1:], "-c", `"$0" -p "$1"`, bundle, "Hello"), Env: env})
		}
	}
	unpacked := unpackOn(t, "Linux aarch64", bundle)
	answers(t, s.want, harness.Command{Path: onPath(t, "qemu-aarch64-static"), Args: []string{unpacked, launcher.Flag, bundle}})

	updated := filepath.Join(t.TempDir(), "updated.exe")
	for _, flags := range [][]string{{"--keep-runtime"}, {"--runtime", s.runtimes, "--no-ptx"}} {
		harness.Run(t, harness.Mkbundle(t), with([]string{"update", bundle, "-o", updated}, flags...)...).OK(t)
		if !sameFiles(t, bundle, updated) {
			t.Errorf("update %q changed it", flags)
		}
	}
	// The first cut falls after the runtimes, and the second in them.
	info, err := os.Stat(updated)
	must(t, err)
	for _, size := range []int64{info.Size() - 10_000, 1 << 20} {
		must(t, os.Truncate(updated, size))
		harness.Command{Path: "/bin/sh", Args: []string{updated}, Env: []string{path, "HOME=" + t.TempDir()}}.Run(t).Refused(t, 1, "truncated")
	}
	return bundle
}
