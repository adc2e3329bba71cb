package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"mkbundle/e2e/internal/harness"
)

// A terminal is a pseudo-terminal with a process on it.
type terminal struct {
	*harness.Process
	keyboard *os.File
	screen   harness.Buffer
}

// onTerminal starts a bundle with a new terminal as its input and output.
func onTerminal(t *testing.T, bundle string, args ...string) *terminal {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { master.Close() })
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	slave, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer slave.Close()
	term := &terminal{keyboard: master, Process: harness.Command{Path: bundle, Args: args, Stdin: slave, Stdout: slave}.Start(t)}
	go io.Copy(&term.screen, master) //nolint:errcheck // It ends with an error when the process does.
	return term
}

func (term *terminal) press(t *testing.T, keys string) {
	t.Helper()
	if _, err := term.keyboard.WriteString(keys); err != nil {
		t.Fatal(err)
	}
}

func TestChatOnATerminal(t *testing.T) {
	t.Parallel()
	term := onTerminal(t, endless(t), "-v")
	term.Await(t, &term.Stderr, `> $`)
	term.Send(t, os.Interrupt)
	term.Await(t, &term.Stderr, `\(Ctrl-D leaves\)\n> $`)

	term.press(t, "Hello\n")
	term.Await(t, &term.screen, `(?s)Hello\r\n.{20}`)
	term.Send(t, os.Interrupt)
	term.Await(t, &term.Stderr, `written.*\n\n> $`)

	term.press(t, "\x04")
	term.Wait(t).OK(t)
}

func TestEscapesNeverReachATerminal(t *testing.T) {
	t.Parallel()
	// With a flat distribution, one token in 500 is the escape character.
	bundle := harness.Bundle(t, tiny, "--temp", "100", "--top-k", "0", "--top-p", "1", "--min-p", "0", "--ignore-eos", "-s", "1", "-p", "Once")
	piped := harness.Command{Path: bundle}.Start(t)
	piped.Await(t, &piped.Stdout, "\x1b")

	term := onTerminal(t, bundle)
	term.Await(t, &term.screen, "␛")
	if screen := term.screen.String(); strings.ContainsAny(screen, "\x1b\a\b") {
		t.Errorf("the terminal got %q", screen)
	}
}
