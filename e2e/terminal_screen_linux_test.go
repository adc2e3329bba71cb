//go:build full

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

// A pane is a shell in tmux, which shows what a terminal makes of our escape sequences.
type pane struct {
	t      *testing.T
	folder string
}

// newPane starts a shell, 40 columns by 12 rows, with a bundle's folder on its path.
func newPane(t *testing.T, bundle string, shell ...string) *pane {
	t.Helper()
	// A socket's path must be short.
	folder, err := os.MkdirTemp("", "tmux")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(folder) })
	p := &pane{t, folder}
	p.tmux(append([]string{"new-session", "-d", "-x", "40", "-y", "12", "env", "PS1=$ ", "PATH=" + filepath.Dir(bundle) + ":" + os.Getenv("PATH")}, shell...)...)
	t.Cleanup(func() { p.tmux("kill-server") })
	return p
}

func (p *pane) tmux(args ...string) string {
	p.t.Helper()
	return harness.Command{
		Path: "tmux", Args: append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(p.folder, "socket")}, args...),
		Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.folder, "LANG=C.UTF-8"}, Dir: p.folder,
	}.Run(p.t).OK(p.t)
}

// press sends keys by tmux's names, and anything else as text.
func (p *pane) press(keys ...string) { p.tmux(append([]string{"send-keys"}, keys...)...) }

// await waits until the screen, with its scrollback and then "@" and the cursor's column, matches a pattern.
func (p *pane) await(pattern string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(30 * time.Millisecond) {
		screen := strings.TrimRight(p.tmux("capture-pane", "-p", "-S", "-"), "\n") + strings.TrimSpace(p.tmux("display", "-p", "@#{cursor_x}"))
		if regexp.MustCompile(pattern).MatchString(screen) {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("the screen never matched %q:\n%s", pattern, screen)
		}
	}
}

func TestTheScreenOfAChat(t *testing.T) {
	t.Parallel()
	p := newPane(t, endless(t), "bash", "--norc")
	p.press("model.bin", "Enter")
	p.await(`\n\n>@2$`)

	p.press(strings.Repeat("語", 20)+"😀x", "Left")
	p.await(`\n\n> 語{18}\n  語語😀x@8$`)
	p.press("BSpace", "C-a", "a")
	p.await(`\n\n> a語{18}\n  語語x@3$`)

	p.press("C-z")
	p.await(`(?s)Stopped.*\$@2$`)
	p.press("fg", "Enter")
	p.await(`model.bin\n> a語{18}\n  語語x@3$`)

	// More lines than the screen has are shown once, in full.
	p.press("C-c")
	p.tmux("set-buffer", "first\n"+strings.Repeat("line\n", 30)+"last", ";", "paste-buffer", "-p")
	p.await(`  last@6$`)
	p.press("Enter")
	p.await(`(?s)model.bin\n> first\n(  line\n){30}  last\n.{40}`)
	p.press("C-c")
	p.await(`\n>@2$`)
	p.press("C-d")
	p.await(`\$@2$`)
	p.press("echo $?", "Enter")
	p.await(`\n0\n\$@2$`)
}

func TestShellCompletions(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny)
	for _, shell := range []struct{ command, setup string }{
		{"bash --norc", "source <(model.bin --completions bash)"},
		{"zsh -f", "autoload compinit; compinit -u -D; source <(model.bin --completions zsh)"},
		{"fish --no-config", "model.bin --completions fish | source"},
	} {
		p := newPane(t, bundle, strings.Fields(shell.command)...)
		p.press(shell.setup+"; touch schema.json; printf '\\nready\\n'", "Enter")
		p.await(`\nready\n`)
		p.press("model.bin toke", "Tab", "--json-schema-f", "Tab", "sch", "Tab")
		p.await(strings.Join(strings.Split("tokenize--json-schema-fileschema.json", ""), `\s*`))
	}
}
