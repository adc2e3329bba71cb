package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/launcher"
	"mkbundle/internal/mmap"
	"mkbundle/internal/progress"
	"mkbundle/internal/source"
	"mkbundle/internal/static"
	"mkbundle/internal/units"
	"mkbundle/runtime"
)

// packing is what create and update have in common.
type packing struct {
	settingFlags
	runtimes runtimeFlags
	ptx      ptxFlags
	output   string
	keyFile  string

	// notes wait for success, so that a failure stays one line.
	notes []string
}

func (p *packing) register(flags *pflag.FlagSet) {
	p.settingFlags.register(flags)
	p.runtimes.register(flags)
	flags.StringVar(&p.keyFile, "sign", "", "sign with the Ed25519 private key in the PEM `FILE`")
	p.ptx.register(flags)
}

// parse returns the arguments before "--" that are not flags.
func (p *packing) parse(flags *pflag.FlagSet, arguments []string) ([]string, error) {
	rest, err := parseFlags(flags, arguments)
	switch {
	case errors.As(err, new(*pflag.NotExistError)):
		return nil, usagef("%w (arguments for the bundle go after --)", err)
	case err != nil:
		return nil, err
	case p.ptx.insist && p.ptx.decline:
		return nil, usagef("--ptx and --no-ptx contradict each other; give one")
	}
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		rest, p.defaults, p.hasDefaults = rest[:dash], rest[dash:], true
	}
	return rest, p.runtimes.check()
}

func (p *packing) modelOnly() bool { return strings.EqualFold(filepath.Ext(p.output), ".gguf") }

func (p *packing) checkDefaults() error {
	if _, err := runtime.CheckDefaults(p.defaults); err != nil {
		return usageError{err}
	}
	return nil
}

// inputs lists the files that the output must not replace.
func (p *packing) inputs() []string {
	self, _ := static.Executable()
	return slices.Concat([]string{self, p.keyFile, p.systemFile, p.template, p.license}, p.added, p.runtimes.paths)
}

func (p *packing) notef(format string, arguments ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, arguments...))
}

// contents gathers all of a bundle but the weights, and checks that it would run.
func (p *packing) contents(ctx context.Context, model source.Model, label string, inherited settings) (c bundler.Contents, err error) {
	s, err := p.apply(inherited)
	if err != nil {
		return c, err
	}
	c.Args, c.Files = s.arguments, s.files
	if p.keyFile != "" {
		if c.Key, err = readPrivateKey(p.keyFile); err != nil {
			return c, err
		}
	}
	head, size, err := checkModel(ctx, model, label, s.defaults())
	if err != nil {
		return c, err
	}
	c.ModelSize = size
	notes, _ := runtime.CheckDefaults(c.Args) // They have passed with the model.
	for _, note := range notes {
		p.notef("In the default arguments, %s.", note)
	}
	// The check, the patch and the writing each take tens of megabytes, which need not add up.
	mmap.Evict(head)
	debug.FreeOSMemory()
	defer debug.FreeOSMemory()
	if c.Runtimes = p.runtimes.kept; c.Runtimes != nil {
		return c, nil
	}
	var foreign bool
	if c.Runtimes, foreign, err = p.runtimes.load(ctx, p.notef); err != nil {
		return c, err
	}
	kernels, err := kernelMembers(ctx, head, size, p.ptx, foreign)
	maps.DeleteFunc(c.Files, func(name string, _ []byte) bool { return isKernelMember(name) })
	maps.Copy(c.Files, kernels)
	return c, err
}

func (p *packing) write(ctx context.Context, model source.Model, c bundler.Contents) error {
	head, size, err := model.Head(ctx)
	if err != nil {
		return err
	}
	arguments := runtime.FirstArguments(head, size) // Writing may unmap the head.
	meter := progress.Start(os.Stderr, "Writing "+filepath.Base(p.output), 0, c.ModelSize)
	c.Model = source.Stream{Model: model, Meter: meter}
	err = bundler.Create(ctx, p.output, c)
	meter.Close()
	if err != nil {
		return err
	}
	written, err := bundler.Open(p.output)
	if err != nil {
		return err
	}
	defer written.Close()
	targets := targetsOf(written)
	if written.WeightsFile != "" {
		p.notef("Windows starts no file of 4 GiB or more, so the weights are in %s. Keep the two files together.", written.WeightsFile)
	}
	if slices.Contains(targets, launcher.Windows) && !strings.EqualFold(filepath.Ext(p.output), ".exe") {
		p.notef("On Windows, the file's name must end in .exe.")
	}
	switch {
	case !slices.Contains(targets, target):
		return p.announce("It runs on " + strings.Join(targets, ", ") + ".")
	case len(c.Args) > 0: // They may choose another mode.
		return p.announce("Try: " + commandFor(p.output))
	}
	return p.announce("Try: " + commandFor(p.output) + " " + arguments)
}

func (p *packing) announce(advice string) error {
	info, err := os.Stat(p.output)
	if err != nil {
		return err
	}
	p.notef("Wrote %s (%s). %s", p.output, units.Bytes(info.Size()), advice)
	for _, note := range p.notes {
		fmt.Fprintln(os.Stderr, progress.Printable(note))
	}
	return nil
}
