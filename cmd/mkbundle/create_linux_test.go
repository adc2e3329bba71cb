package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// isWriting reports whether a process has put something in a draft in the folder.
func (w *workspace) isWriting(pid int) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		path, _ := os.Readlink(descriptor)
		isDraft := strings.HasPrefix(path, w.path("#")) || strings.HasSuffix(path, ".tmp")
		if info, err := os.Stat(descriptor); isDraft && err == nil && info.Size() > 0 {
			return true
		}
	}
	return false
}

func TestSignalsLeaveOnlyTheOldFile(t *testing.T) {
	w := newWorkspace(t)
	w.write("model.bin", []byte("old"))
	// Padding, sparse on disk, keeps create busy for seconds if it is let be.
	if err := os.Truncate(w.path("model.gguf"), 2<<30); err != nil {
		t.Fatal(err)
	}
	codes := map[os.Signal]int{os.Interrupt: exitInterrupted, syscall.SIGTERM: exitInterrupted}
	// Other file systems keep the draft of a killed process.
	if unnamed, err := unix.Open(w.folder, unix.O_TMPFILE|unix.O_RDWR, 0o600); err == nil {
		unix.Close(unnamed)
		codes[os.Kill] = -1
	}
	for signal, want := range codes {
		command := w.command(w.packer, words("create model.gguf -o model.bin")...)
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		done := make(chan error, 1)
		go func() { done <- command.Wait() }()
		for !w.isWriting(command.Process.Pid) && len(done) == 0 {
			time.Sleep(time.Millisecond)
		}
		_ = command.Process.Signal(signal)
		code, _, stderr := w.finish(command, <-done)
		if code != want || w.listing() != "model.bin model.gguf " || !bytes.Equal(w.read("model.bin"), []byte("old")) {
			t.Errorf("%v: exit code %d, %q, and the files %s", signal, code, stderr, w.listing())
		}
	}
}
