// Package cli is the runtime's command line: it runs the mode that the arguments
// choose, on the process's standard streams.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"mkbundle/bundler"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/tui"
)

// An Invocation is everything that a run gets from outside. runtime.Launch
// describes the fields that the two share.
type Invocation struct {
	Command        []string
	Name           string
	Model          []byte
	Weights        []bundler.Weights
	Members        fs.FS
	Version        string
	Defaults, Args []string

	Open          func(ctx context.Context, path string) (model []byte, name string, release func() error, err error)
	OpenProjector func(ctx context.Context, path string) (projector []byte, release func() error, err error)

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// OwnsProcess allows a run to start the process again, and to confine it.
	OwnsProcess bool
}

// An app is a run in progress.
type app struct {
	Invocation
	options *flags.Options
	signals *signals
	status  tui.Status

	// once reads the files that models' flags name.
	once flags.Files
	// chosen is the model that -m has named, if it is one of the bundle's.
	chosen *registry.Entry
	// unmap releases the files that the run has mapped.
	unmap []func() error
}

// Exit codes. A signal gives 128 plus its number.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// Run does what the arguments ask, reports any error, and returns the exit code.
func Run(in Invocation) int {
	a := &app{Invocation: in, status: tui.Status{Output: in.Stderr}}
	var ctx context.Context
	ctx, a.signals = watchSignals()
	defer a.signals.stop()

	var err error
	if a.options, err = flags.Parse(os.Environ(), in.Defaults, in.Args); err != nil {
		a.notef("error: %v (see %s --help)", err, a.command())
		return exitUsage
	}
	err = a.run(ctx)

	var signalled signalError
	switch {
	case err == nil, outputClosed(err):
		return exitSuccess
	case errors.As(context.Cause(ctx), &signalled):
		return signalled.exitCode()
	}
	a.notef("error: %v", err)
	return exitFailure
}

func (a *app) run(ctx context.Context) error {
	o := a.options
	defer func() {
		for _, unmap := range a.unmap {
			_ = unmap() // Every result is out by then.
		}
	}()
	switch {
	case o.Licenses:
		return a.printLicenses(ctx)
	case o.Help:
		usage := o.Usage(a.command())
		for _, w := range a.Weights {
			usage += flags.ModelUsage(w.Name, w.Args)
		}
		return a.printf("%s", usage)
	case o.Version:
		return a.printf("mkbundle %s\n", a.Version)
	case o.Completions != "":
		return a.printf("%s", o.CompletionScript(a.Command[0]))
	}
	a.reachGPU(ctx)
	for _, note := range o.Notes {
		a.notef("note: %s", note)
	}
	a.once = a.files().Once()
	return modes[o.Mode()](a, ctx)
}

var modes = map[string]func(*app, context.Context) error{
	flags.ModeChat:       (*app).chat,
	flags.ModeCompletion: (*app).complete,
	flags.ModeServer:     (*app).serve,
	flags.ModeBatch:      (*app).batch,
	flags.ModeEmbed:      (*app).embed,
	flags.ModeTokenize:   (*app).tokenize,
	flags.ModeBench:      (*app).bench,
	flags.ModePerplexity: (*app).perplexity,
	flags.ModeDoctor:     (*app).doctor,
}

// outputClosed reports that the reader of standard output has had enough. Any
// other broken pipe is a failure.
func outputClosed(err error) bool {
	var failed *fs.PathError
	return errors.As(err, &failed) && failed.Path == os.Stdout.Name() && isClosedPipe(failed.Err)
}

// command returns what the user types to start the runtime.
func (a *app) command() string { return strings.Join(a.Command, " ") }

// printf writes a result to standard output.
func (a *app) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(a.Stdout, format, args...)
	return err
}

// notef writes one line to standard error. Messages quote names out of files
// that anyone may have made, so control characters are taken out.
func (a *app) notef(format string, args ...any) {
	a.status.Hide()
	fmt.Fprintln(a.Stderr, tui.Line(fmt.Sprintf(format, args...)))
}

func (a *app) note(text string) { a.notef("note: %s", text) }
