package child

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRunKillsTheWholeFamily(t *testing.T) {
	// The pipe stays open for as long as any descendant lives.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := exec.Command("sh", "-c", "sleep 600 & echo ready; wait")
	cmd.Stdout = w
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("too slow")
	go func() {
		_, _ = bufio.NewReader(r).ReadString('\n')
		cancel(cause)
	}()
	if err := Run(ctx, cmd); !errors.Is(err, cause) {
		t.Errorf("got %v, want the context's cause", err)
	}
	w.Close()
	if rest, err := io.ReadAll(r); err != nil || len(rest) > 0 {
		t.Errorf("read %q, %v", rest, err)
	}
}

func TestRunReportsTheEnd(t *testing.T) {
	var output Output
	cmd := exec.Command("sh", "-c", "head -c 1000000 /dev/zero; exit 3")
	cmd.Stdout = &output
	if err := Run(t.Context(), cmd); err == nil || cmd.ProcessState.ExitCode() != 3 || len(output.String()) != maxOutput {
		t.Errorf("got %v with %d bytes kept", err, len(output.String()))
	}
	if err := Run(t.Context(), exec.Command("/no/such/program")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v for a missing program", err)
	}
}

func TestQuote(t *testing.T) {
	if got := Quote(" a\x1b[2J\r\n\tb\x07 "); got != "a [2J b" {
		t.Errorf("got %q", got)
	}
	if got := Quote(strings.Repeat("é", 1000)); got != strings.Repeat("é", 240)+"..." {
		t.Errorf("got %q", got)
	}
}
