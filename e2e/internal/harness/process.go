package harness

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// defaultTimeout only turns a hang into a failure. No test measures speed.
const defaultTimeout = 2 * time.Minute

// A Command is a program to run. It gets an empty environment and an empty
// folder unless it is given others, so no test depends on the machine's.
type Command struct {
	Path string
	Args []string
	Env  []string
	Dir  string
	// Stdin is empty if nil.
	Stdin io.Reader
	// Stdout and Stderr are captured if nil.
	Stdout, Stderr io.Writer
	Timeout        time.Duration
}

// A Process is a running command. It is killed when its test ends.
type Process struct {
	*os.Process
	Stdout, Stderr Buffer

	command  *exec.Cmd
	deadline time.Time
	exited   chan struct{}
}

// A Result is what a finished command left. Code is -1 if a signal killed it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a program to its end, with no input.
func Run(t testing.TB, path string, args ...string) Result {
	t.Helper()
	return Command{Path: path, Args: args}.Run(t)
}

// Run runs the command to its end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait(t)
}

// Start starts the command.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	p := &Process{deadline: time.Now().Add(cmp.Or(c.Timeout, defaultTimeout)), exited: make(chan struct{})}
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	for {
		p.command = exec.Command(c.Path, c.Args...)
		p.command.Env, p.command.Dir, p.command.Stdin = withoutGPUs(c.Env), c.Dir, c.Stdin
		p.command.Stdout = cmp.Or(c.Stdout, io.Writer(&p.Stdout))
		p.command.Stderr = cmp.Or(c.Stderr, io.Writer(&p.Stderr))
		p.command.WaitDelay = time.Second
		err := p.command.Start()
		if err == nil {
			break
		}
		// A parallel test's fork can briefly hold a file that this one just wrote.
		if !errors.Is(err, syscall.ETXTBSY) || time.Now().After(p.deadline) {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Millisecond)
	}
	p.Process = p.command.Process
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // The exit code tells.
	}()
	t.Cleanup(func() {
		_ = p.Kill()
		<-p.exited
	})
	return p
}

// Wait waits for the process to end.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(time.Until(p.deadline)):
		t.Fatalf("%v did not end; it wrote:\n%s", p.command.Args, p.Stderr.String())
	}
	return Result{p.Stdout.String(), p.Stderr.String(), p.command.ProcessState.ExitCode()}
}

// Send sends the process a signal.
func (p *Process) Send(t testing.TB, signal os.Signal) {
	t.Helper()
	if err := p.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

// Await waits until an output matches a regular expression, and returns the submatches.
func (p *Process) Await(t testing.TB, output *Buffer, pattern string) []string {
	t.Helper()
	expression := regexp.MustCompile(pattern)
	deadline, exited := p.deadline, p.exited
	for over := false; ; {
		if match := expression.FindStringSubmatch(output.String()); match != nil {
			return match
		}
		if over {
			t.Fatalf("%v never wrote %q; it wrote:\n%s\n%s", p.command.Args, pattern, output.String(), p.Stderr.String())
		}
		select {
		case <-exited: // a terminal's output may still be on its way
			deadline, exited = time.Now().Add(3*time.Second), nil
		case <-time.After(2 * time.Millisecond):
			over = time.Now().After(deadline)
		}
	}
}

// OK fails the test unless the command succeeded, and returns its standard output.
func (r Result) OK(t testing.TB) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("exit code %d; standard error:\n%s", r.Code, r.Stderr)
	}
	return r.Stdout
}

// Refused checks how bad input must end: with this exit code, no result, and one
// line that has each of the phrases.
func (r Result) Refused(t testing.TB, code int, phrases ...string) {
	t.Helper()
	if r.Code != code || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
		t.Errorf("want exit code %d, no output and one line; got %d, %q and:\n%s", code, r.Code, r.Stdout, r.Stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stderr, phrase) {
			t.Errorf("the message does not say %q: %s", phrase, r.Stderr)
		}
	}
}

// A Buffer collects output that a test reads while it is being written.
type Buffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(p)
}

func (b *Buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
