package static

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"mkbundle/internal/child"
)

const (
	// nameVariable tells a program that it runs under the loader, and the name
	// that it was started by: the loader replaces that with the program's path.
	nameVariable = "MKBUNDLE_LOADED_AS"
	// trialVariable asks a program to show that it works, and do nothing else.
	trialVariable = "MKBUNDLE_TRIAL"
	trialPassed   = "the trial passed\n"
	trialTimeout  = time.Minute
)

// Begin must come first in main. It ends a process that is only a trial, and in
// a restarted one it restores the name.
func Begin() {
	runtime.KeepAlive(entryAddress())
	if os.Getenv(trialVariable) != "" {
		exercise()
		fmt.Print(trialPassed)
		os.Exit(0)
	}
	if isStatic || loader() == "" {
		return
	}
	// Only the loader starts a patched program otherwise, and it passes the path on.
	loadedPath = os.Args[0]
	if name, restarted := os.LookupEnv(nameVariable); restarted {
		os.Args[0] = name
		os.Unsetenv(nameVariable)
		_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(name)), 0) // Only ps shows it.
	}
}

// exercise does what goes through C when the Go runtime believes that it has C.
func exercise() {
	os.Setenv(trialVariable, "running")
	os.Unsetenv(trialVariable)
	var threads sync.WaitGroup
	for range 4 {
		threads.Go(runtime.LockOSThread) // The thread ends with its goroutine.
	}
	threads.Wait()
	runtime.GC()
}

// Restart replaces a static process with the same program under the system's
// loader, with the same arguments. As that cannot be undone, a child goes first.
// It returns if the process is not static, or must stay so: Problem then says why.
func Restart(ctx context.Context) {
	if !isStatic {
		return
	}
	path, err := Executable()
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		err = trial(ctx, underLoader(path))
	}
	if err == nil {
		command := underLoader(path)
		// The loader ignores its own name, and ps shows it.
		err = syscall.Exec(command.Path, append([]string{os.Args[0], path}, os.Args[1:]...), command.Env)
	}
	if errors.Is(err, fs.ErrNotExist) {
		errNoC = fmt.Errorf("its driver needs glibc, whose loader %s is not on this system", loader())
	} else {
		errNoC = fmt.Errorf("its driver needs glibc, and this program does not start under %s (%w)", loader(), err)
	}
}

func loader() string {
	path, _, _ := bytes.Cut(table.loader[:], []byte{0})
	return string(path)
}

func underLoader(path string) *exec.Cmd {
	command := exec.Command(loader(), path)
	command.Env = append(os.Environ(), nameVariable+"="+os.Args[0])
	return command
}

func trial(ctx context.Context, command *exec.Cmd) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	var stdout, stderr child.Output
	command.Env, command.Stdout, command.Stderr = append(command.Environ(), trialVariable+"=1"), &stdout, &stderr
	err := child.Run(ctx, command)
	switch firstLine, _, _ := strings.Cut(stderr.String(), "\n"); {
	case err == nil && strings.HasSuffix(stdout.String(), trialPassed):
		return nil
	case command.Process == nil:
		return err
	default:
		return errors.New(cmp.Or(child.Quote(firstLine), fmt.Sprint(cmp.Or(err, errors.New("it gave no answer")))))
	}
}
