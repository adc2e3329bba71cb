// Package runtime runs a model: it is what a bundle does when it is started.
package runtime

import (
	"context"
	"io/fs"
	"os"

	"mkbundle/bundler"
	"mkbundle/internal/static"
	"mkbundle/runtime/internal/cli"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/startup"
)

// A Launch is a model and a command line to run it with.
type Launch struct {
	// Command is how the user started the program, up to Args. Help and hints repeat it.
	Command []string
	// Name is the model's name in messages, and its id in the server's answers.
	Name string
	// Model is a GGUF file, usually mapped. It may be nil if the arguments have -m or --models-dir.
	Model []byte
	// Weights, unless nil, are a bundle's weight files, and take the place of Model.
	Weights []bundler.Weights
	// Members holds the bundle's small members. It is nil without a bundle.
	Members fs.FS
	// Version is what --version prints.
	Version string
	// Defaults are the arguments packed with the model. Args, the user's, override them.
	Defaults, Args []string
	// Open maps the model that -m names, and returns its name and what unmaps it.
	// If it is nil, -m takes only GGUF files.
	Open func(ctx context.Context, path string) (model []byte, name string, release func() error, err error)
	// OpenProjector, unless nil, maps the vision projector that comes with the model
	// that Open has mapped. It returns nil if there is none.
	OpenProjector func(ctx context.Context, path string) (projector []byte, release func() error, err error)
}

// Main runs the mode that the arguments choose on the process's standard
// streams, reports any error there, and returns the exit code. It takes over
// the process's interrupt signals until it returns. On Linux it confines the
// process for good, so the program should exit then.
func Main(l Launch) int {
	return cli.Run(cli.Invocation{
		Command: l.Command, Name: l.Name, Model: l.Model, Weights: l.Weights, Members: l.Members, Version: l.Version,
		Defaults: l.Defaults, Args: l.Args,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Open: l.Open, OpenProjector: l.OpenProjector, OwnsProcess: true,
	})
}

// ExitIfProbe must come first in a program that calls Main. Main starts the
// program again to try a GPU's driver where a crash does no harm. In such a process
// ExitIfProbe does that and exits; in any other it returns at once.
func ExitIfProbe() {
	static.Begin()
	if os.Getenv(startup.ChildVariable) != "" {
		os.Exit(loader.Probe(os.Stdin, os.Stdout, os.Stderr))
	}
}

// Check reports why Main could not run a model with these default arguments.
// model is the start of a GGUF file of size bytes, and holds at least its
// header.
func Check(model []byte, size int64, defaults []string) error {
	return cli.Check(model, size, defaults)
}

// CheckProjector reports why a model that has passed Check could not see with a
// vision projector, which is also the start of a GGUF file.
func CheckProjector(model []byte, size int64, projector []byte, projectorSize int64) error {
	return cli.CheckProjector(model, size, projector, projectorSize)
}

// CheckDefaults is the part of Check that needs no model. Its notes name the
// flags that have no effect, which Main does not repeat at every start.
func CheckDefaults(defaults []string) (notes []string, err error) { return cli.CheckDefaults(defaults) }

// FirstArguments returns arguments with which to try a model that has passed
// Check: "chat", unless the model embeds or ranks texts.
func FirstArguments(model []byte, size int64) string { return cli.FirstArguments(model, size) }

// CheckDraft is CheckProjector for a drafter: a small model, an MTP head or an assistant.
func CheckDraft(model []byte, size int64, draft []byte, draftSize int64) error {
	return cli.CheckDraft(model, size, draft, draftSize)
}
