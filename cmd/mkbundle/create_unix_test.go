//go:build unix

package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestNoRoomLeavesTheOldOutput(t *testing.T) {
	w := newWorkspace(t)
	for _, output := range []string{"model.bin", "copy.gguf"} {
		w.write(output, []byte("old"))
		// A limit on file size fails writes as a full disk does, and needs no mount.
		w.fails(exitFailure, "cannot write "+output+": file too large; it needs", "/bin/sh",
			"-c", `ulimit -f 64 && exec "$0" "$@"`, w.packer, "create", "model.gguf", "-o", output)
		if got := w.read(output); string(got) != "old" {
			t.Errorf("%s now has %d bytes", output, len(got))
		}
	}
}

func TestAFailedExtractionCanBeRepeated(t *testing.T) {
	w := newWorkspace(t)
	w.do("create model.gguf -o model.bin")
	line := "extract model.bin args.json model.gguf -o"
	folder := t.TempDir()
	w.fails(exitFailure, "model.gguf: file too large", "/bin/sh", "-c", `ulimit -f 64 && exec "$0" `+line+` "$1"`, w.packer, folder)
	w.do(line, folder)
}

func TestLinksAndPipes(t *testing.T) {
	w := newWorkspace(t)
	w.write("target.gguf", []byte("old"))
	for _, err := range []error{
		os.Symlink("model.gguf", w.path("input")), os.Symlink("target.gguf", w.path("link.gguf")), syscall.Mkfifo(w.path("pipe"), 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	w.fails(exitFailure, "same file as the input", w.packer, words("create model.gguf -o input")...)
	w.fails(exitFailure, "is a pipe", w.packer, words("create pipe -o out")...)
	w.fails(exitFailure, "name a file", w.packer, words("create model.gguf -o pipe")...)
	w.succeeds(w.packer, words("create input -o link.gguf")...)
	if len(w.read("target.gguf")) != len(w.read("model.gguf")) {
		t.Error("the output did not go through the link")
	}
}

func TestShownWordsAreSafeToPaste(t *testing.T) {
	arguments := []string{"-p", "", "a b", "$(echo no) `echo no`", "it's", `\n "x" !`, "a&b;*", "two\nlines\x1b 'é'"}
	shown := quoteArguments(arguments)
	if strings.ContainsAny(shown, "\n\x1b") {
		t.Errorf("%q has control characters", shown)
	}
	// Older shells lack the notation for control characters.
	plain := arguments[:len(arguments)-1]
	out, err := exec.Command("sh", "-c", `printf '%s|' `+quoteArguments(plain)+" "+commandFor("a&$b.bin")).Output()
	if want := strings.Join(plain, "|") + "|./a&$b.bin|"; string(out) != want || err != nil {
		t.Errorf("a shell reads %q, %v; want %q", out, err, want)
	}
	wantAll(t, shown, `$'two\nlines\x1b \'é\''`)
}
