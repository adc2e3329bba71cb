package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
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
	original unix.Termios
	drained  chan struct{} // closed once screen has all that was written
}

// onTerminal starts a command with a new terminal as its input and outputs.
func onTerminal(t *testing.T, command harness.Command) *terminal {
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
	command.Stdin, command.Stdout, command.Stderr = slave, slave, slave
	term := &terminal{keyboard: master, drained: make(chan struct{})}
	term.original = term.modes(t)
	term.Process = command.Start(t)
	go func() {
		defer close(term.drained)
		_, _ = io.Copy(&term.screen, master) // ends with an error when the process does
	}()
	return term
}

func (term *terminal) press(t *testing.T, keys string) {
	t.Helper()
	if _, err := term.keyboard.WriteString(keys); err != nil {
		t.Fatal(err)
	}
}

func (term *terminal) modes(t *testing.T) unix.Termios {
	t.Helper()
	modes, err := unix.IoctlGetTermios(int(term.keyboard.Fd()), unix.TCGETS)
	if err != nil {
		t.Fatal(err)
	}
	return *modes
}

// editing matches the escape sequence with which the line editor takes over.
const editing = `\x1b\[\?2004h`

// awaitPrompt waits until the line editor has begun that many times.
func (term *terminal) awaitPrompt(t *testing.T, times int) {
	t.Helper()
	term.Await(t, &term.screen, fmt.Sprintf(`(?s)(%s.*){%d}> `, editing, times))
}

func (term *terminal) wantRestored(t *testing.T, code int) {
	t.Helper()
	got := term.Wait(t).Code
	<-term.drained
	if got != code {
		t.Errorf("exit code %d, want %d, after %q", got, code, term.screen.String())
	}
	if term.modes(t) != term.original {
		t.Error("the terminal's modes were not restored")
	}
}

func TestChatOnATerminal(t *testing.T) {
	t.Parallel()
	term := onTerminal(t, harness.Command{Path: endless(t)})
	term.awaitPrompt(t, 1)
	term.press(t, "\x03")
	term.Await(t, &term.screen, `Ctrl-D leaves\)`)
	term.awaitPrompt(t, 2)

	term.press(t, "Hello\r")
	term.Await(t, &term.screen, `(?s)Hello\r\n.{100}`)
	if modes := term.modes(t); modes.Lflag&(unix.ISIG|unix.ECHO) != unix.ISIG || modes.Oflag != term.original.Oflag {
		t.Errorf("during a reply the terminal must send signals and end lines, but not echo: %+v", modes)
	}
	term.Send(t, os.Interrupt)
	term.awaitPrompt(t, 3)
	term.press(t, "/sta\t\r")
	term.Await(t, &term.screen, `\d+ written`)
	term.awaitPrompt(t, 4)
	term.press(t, "\x04")
	term.wantRestored(t, 0)
}

func TestAPasteDuringAReplyIsOneMessage(t *testing.T) {
	t.Parallel()
	bundle, paste := endless(t), "/clear\r"+strings.Repeat("PASTED\r", 1000)+"/exit"
	for _, keys := range []string{"\x1b[200~" + paste + "\x1b[201~", paste} {
		folder := t.TempDir()
		term := onTerminal(t, harness.Command{Path: bundle, Args: []string{"--session", "chat.json"}, Dir: folder})
		term.awaitPrompt(t, 1)
		term.press(t, "Hello\r")
		term.Await(t, &term.screen, `(?s)Hello\r\n.{100}`)
		term.press(t, keys)
		if screen := term.screen.String(); strings.Contains(screen, "PASTED") || strings.Contains(screen, "\x1b[?2004l") {
			t.Errorf("the paste was echoed, or the terminal would not have marked it: %q", screen)
		}
		term.Send(t, os.Interrupt)
		term.Await(t, &term.screen, `PASTED\r\n  /exit`)
		term.press(t, "\x03/set n-predict 2\r") // Ctrl-C cuts the draft, and Ctrl-Y puts it back.
		term.awaitPrompt(t, 3)
		term.press(t, "\x19\r")
		term.awaitPrompt(t, 4)
		term.Send(t, unix.SIGTERM)
		term.wantRestored(t, 143)
		if got := sentMessages(t, folder); got != "Hello|"+strings.ReplaceAll(paste, "\r", "\n") {
			t.Errorf("sent %.100q", got)
		}
	}
}

func TestEditAndCopy(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	model := harness.ScriptedModel(t, "{{ messages[-1].content }}", map[string]string{"<one>": "**First**", "<two>": "Second"})
	bundle := harness.Pack(t, model, "--", "chat", "--temp", "0", "--session", "chat.json", "--chat-template", "{{ messages[-1].content }}")
	term := onTerminal(t, harness.Command{Path: bundle, Dir: folder})
	for i, keys := range []string{"Say <two>\r", "/edit\r", "\x17<one>\r", "/edit\r", "\x15\r", "/copy\r", "\x04"} {
		term.awaitPrompt(t, i+1)
		term.press(t, keys)
	}
	term.wantRestored(t, 0)
	term.Await(t, &term.screen, `\x1b\]52;c;`+base64.StdEncoding.EncodeToString([]byte("**First**"))+`\a`)
	harness.Command{Path: bundle, Args: []string{"chat", "-1 <two>"}, Dir: folder}.Run(t).OK(t)
	if got := sentMessages(t, folder); got != "Say <one>|-1 <two>" {
		t.Errorf("sent %q", got)
	}
}

func TestALongPromptShowsProgress(t *testing.T) {
	t.Parallel()
	term := onTerminal(t, harness.Command{Path: endless(t), Args: []string{"-f", harness.File(t, "long.txt", bytes.Repeat([]byte("Q7"), 50000))}})
	term.Await(t, &term.screen, `Reading the prompt: \d+ of 100000 tokens`)
	term.Send(t, os.Interrupt)
	term.wantRestored(t, 130)
	term.Await(t, &term.screen, `\r\x1b\[K$`)
}

func TestASignalAtThePromptRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	codes := map[os.Signal]int{unix.SIGTERM: 143}
	if !signal.Ignored(unix.SIGHUP) { // The bundle would inherit that.
		codes[unix.SIGHUP] = 129
	}
	for sent, code := range codes {
		term := onTerminal(t, harness.Command{Path: harness.Bundle(t, tiny)})
		term.awaitPrompt(t, 1)
		term.Send(t, sent)
		term.wantRestored(t, code)
	}
}

// The keys come before the model has loaded, as a fast typist's do.
func TestKeysTypedAheadAreKept(t *testing.T) {
	t.Parallel()
	term := onTerminal(t, harness.Command{Path: harness.Bundle(t, tiny), Args: with(greedy, "-n", "3", "-v")})
	term.press(t, "Hello\r\x04")
	term.wantRestored(t, 0)
	term.Await(t, &term.screen, "3 written")
}

func TestWhatWasTypedIsWhatIsSent(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	term := onTerminal(t, harness.Command{Path: harness.Bundle(t, tiny), Args: with(greedy, "-n", "9"), Dir: folder})
	for i, keys := range []string{
		"/set n-predict 2", "日本👩‍🔬語\x1b[D\x7f", "\x1b[A!", "\x1b[200~one\r\ttwo\x1b[201~", "\"\"\"a\rb\"\"\"", "/stats", "/save chat.json", "/exit",
	} {
		term.awaitPrompt(t, i+1)
		term.press(t, keys+"\r")
	}
	term.wantRestored(t, 0)
	term.Await(t, &term.screen, " 2 written")
	if got, want := sentMessages(t, folder), "日本語|日本語!|one\n\ttwo|a\nb"; got != want {
		t.Errorf("sent %q, want %q", got, want)
	}
}

// sentMessages joins the user's messages in a folder's chat.json.
func sentMessages(t *testing.T, folder string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(folder, "chat.json"))
	if err != nil {
		t.Fatal(err)
	}
	var saved struct {
		Messages []struct{ Role, Content string }
	}
	harness.Decode(t, string(data), &saved)
	var sent []string
	for _, m := range saved.Messages {
		if m.Role == "user" {
			sent = append(sent, m.Content)
		}
	}
	return strings.Join(sent, "|")
}

func TestStylesFollowTheEnvironment(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, "-n", "3")
	colour := regexp.MustCompile(`\x1b\[[\d;]*m`)
	for variable, want := range map[string][2]bool{"TERM=xterm": {true, true}, "NO_COLOR=1": {false, true}, "TERM=dumb": {false, false}} {
		term := onTerminal(t, harness.Command{Path: bundle, Env: []string{variable}})
		term.Await(t, &term.screen, "> ")
		term.press(t, "Hello\r/help\r/exit\r")
		term.wantRestored(t, 0)
		term.Await(t, &term.screen, "recall earlier messages")
		screen := term.screen.String()
		if got := [2]bool{colour.MatchString(screen), strings.Contains(screen, "\x1b")}; got != want {
			t.Errorf("with %s, colour and escapes are %v: %q", variable, got, screen)
		}
	}
}

func TestEscapesNeverReachATerminal(t *testing.T) {
	t.Parallel()
	// With a flat distribution, one token in 500 is the escape character.
	bundle := harness.Bundle(t, tiny, "--temp", "100", "--top-k", "0", "--top-p", "1", "--min-p", "0", "--ignore-eos", "-s", "1", "-p", "Once")
	piped := harness.Command{Path: bundle}.Start(t)
	piped.Await(t, &piped.Stdout, "\x1b")

	ours := regexp.MustCompile(`\x1b\[([\d;]*m|K)`)
	for _, args := range [][]string{nil, {"chat", "-p", "Once"}} {
		term := onTerminal(t, harness.Command{Path: bundle, Args: args})
		screen := term.Await(t, &term.screen, "(?s)^.*␛")[0]
		if strings.ContainsAny(ours.ReplaceAllString(screen, ""), "\x1b\a\b") {
			t.Errorf("the terminal got %q", screen)
		}
	}
}
