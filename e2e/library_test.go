//go:build full

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// inFolder runs a tool with the machine's environment, and returns its output.
func inFolder(t *testing.T, folder string, env []string, words ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir, command.Env = folder, append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", words, err, output)
	}
	return strings.TrimSpace(string(output))
}

func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("..")
	must(t, err)
	return root
}

// buildOutside builds testdata/outside as a module of its own, by the steps of docs/library.md.
func buildOutside(t *testing.T, replacement string, env ...string) string {
	t.Helper()
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS("testdata/outside")))
	env = append(env, "CGO_ENABLED=0", "GOWORK=off")
	inFolder(t, folder, env, "go", "mod", "init", "example.com/outside")
	inFolder(t, folder, env, "go", "mod", "edit", "-replace", "mkbundle="+replacement)
	inFolder(t, folder, env, "go", "mod", "tidy")
	inFolder(t, folder, env, "go", "build", "-o", "outside.exe")
	return filepath.Join(folder, "outside.exe")
}

// publish commits the checkout's files to a new repository, and returns what has Go fetch it for a URL.
// Its modules go to a cache of their own, which takes the other dependencies from the usual one.
func publish(t *testing.T, url string) (env []string) {
	t.Helper()
	repository, root := filepath.Join(t.TempDir(), "mkbundle.git"), checkout(t)
	env = []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_COUNT=2", "GIT_ALLOW_PROTOCOL=file:https",
		"GIT_CONFIG_KEY_0=url.file://" + filepath.ToSlash(filepath.Dir(repository)) + "/mkbundle.git.insteadOf", "GIT_CONFIG_VALUE_0=https://" + strings.TrimSuffix(url, ".git"),
		"GIT_CONFIG_KEY_1=user.name", "GIT_CONFIG_VALUE_1=test", "EMAIL=test@example.com",
	}
	inFolder(t, root, env, "git", "init", "--bare", "--initial-branch", "main", repository)
	for _, step := range []string{"add --all", "commit --message everything"} {
		inFolder(t, root, env, with([]string{"git", "--git-dir", repository, "--work-tree", root}, strings.Fields(step)...)...)
	}
	usual := filepath.ToSlash(inFolder(t, root, nil, "go", "env", "GOMODCACHE"))
	proxies := "file://" + usual + "/cache/download," + inFolder(t, root, nil, "go", "env", "GOPROXY")
	return append(env, "GOPRIVATE="+url, "GOPROXY="+proxies, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw "+os.Getenv("GOFLAGS"))
}

func TestAnotherModuleUsesTheLibrary(t *testing.T) {
	t.Parallel()
	const url = "git.example.invalid/owner/mkbundle.git"
	bundle := team(t)
	want := harness.Run(t, bundle, "-p", "Once", "-n", "3").OK(t) + "\n" + `{"backend":"cpu","status":"ok"}`
	for way, program := range map[string]string{
		"a folder":  buildOutside(t, checkout(t)),
		"a git URL": buildOutside(t, url+"@main", publish(t, url)...),
	} {
		if got := harness.Run(t, program, bundle); got.OK(t) != want || got.Stderr != "" {
			t.Errorf("with %s: got %+v, want %q and nothing else", way, got, want)
		}
	}
}
