package e2e

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// endless returns a bundle that generates for longer than any test waits.
func endless(t *testing.T) string {
	t.Helper()
	model := tiny
	model.Context = 1 << 18
	return harness.Bundle(t, model, greedy...)
}

func TestAClosedPipeEndsQuietly(t *testing.T) {
	t.Parallel()
	bundle := endless(t)
	for _, args := range [][]string{{"-p", "Once"}, {"chat"}, {"--help"}} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		reader.Close()
		got := harness.Command{Path: bundle, Args: args, Stdin: strings.NewReader("Hello\n"), Stdout: writer}.Run(t)
		writer.Close()
		if got != (harness.Result{}) {
			t.Errorf("%q: got %+v", args, got)
		}
	}
}

func TestSignalsEndARun(t *testing.T) {
	t.Parallel()
	bundle := endless(t)
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		for _, args := range [][]string{{"-p", "Once"}, {"chat"}} {
			process := harness.Command{Path: bundle, Args: args, Stdin: strings.NewReader("Hello\n")}.Start(t)
			process.Await(t, &process.Stdout, `.`)
			process.Send(t, signal)
			if got := process.Wait(t); got.Code != code || got.Stderr != "" {
				t.Errorf("%q, %v: exit code %d and %q", args, signal, got.Code, got.Stderr)
			}
		}
	}
}

func TestTheServerDrains(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, endless(t))
	response := server.Request(t, "/completion", harness.JSON{"prompt": "Once", "n_predict": 600, "stream": true})
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	if _, err := stream.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	server.Send(t, syscall.SIGTERM)
	rest, err := io.ReadAll(stream)
	if err != nil {
		t.Fatal(err)
	}
	var last completion
	all := events(string(rest))
	harness.Decode(t, all[len(all)-1], &last)
	if !last.Stop || last.Predicted != 600 {
		t.Errorf("the stream ended with %+v", last)
	}
	server.Wait(t).OK(t)
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	// A limit on file sizes fails a write midway, as a full disk does, and needs no privileges.
	folder := t.TempDir()
	harness.Run(t, "/bin/sh", "-c", `ulimit -f 1024; exec "$@"`, "sh",
		harness.Mkbundle(t), "create", harness.Model(t, tiny), "-o", filepath.Join(folder, "out.bin")).Refused(t, 1, "out.bin")
	wantEmpty(t, folder)

	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	harness.Command{Path: endless(t), Args: []string{"-p", "Once"}, Stdout: full}.Run(t).Refused(t, 1, "no space left")
}
