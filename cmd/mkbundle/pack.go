package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/progress"
	"mkbundle/internal/source"
	"mkbundle/internal/static"
	"mkbundle/internal/units"
	"mkbundle/runtime"
)

// packing is what create and update have in common.
type packing struct {
	modelFlags
	settingFlags
	projectors, drafts companionFlags
	runtimes           runtimeFlags
	ptx                ptxFlags
	output             string
	keyFile            string

	// notes wait for success, so that a failure stays one line.
	notes []string
}

func (p *packing) register(flags *pflag.FlagSet) {
	p.modelFlags.register(flags)
	p.projectors.registerProjectors(flags)
	p.drafts.registerDrafts(flags)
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
	return slices.Concat([]string{self, p.keyFile, p.systemFile, p.template, p.license}, p.added, p.runtimes.paths, p.projectors.paths(), p.drafts.paths())
}

func (p *packing) notef(format string, arguments ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, arguments...))
}

// startPacking returns a context that signals end.
func startPacking() (context.Context, context.CancelFunc) {
	// Most of the heap is one header or runtime at a time. It need not double before it is collected.
	debug.SetGCPercent(15)
	return interruptible()
}

// pack writes a bundle of the lineup, with the flags' changes. The output may be
// the input only if that is updated.
func (p *packing) pack(ctx context.Context, l *lineup, updated string) error {
	c, all, err := p.contents(ctx, l)
	if err != nil {
		return err
	}
	if err := p.addRuntimes(ctx, &c, all.types); err != nil {
		return err
	}
	for _, part := range l.parts {
		if err := p.fetch(ctx, part, updated); err != nil {
			return err
		}
	}
	meter := progress.Start(os.Stderr, "Writing "+filepath.Base(p.output), 0, all.size)
	for i, part := range l.parts {
		c.Weights[i].Content = source.Stream{Model: part.model, Meter: meter}
	}
	last := &c.Weights[len(c.Weights)-1]
	last.Content = closing{last.Content, p.release}
	err = bundler.Create(ctx, p.output, c)
	meter.Close()
	if err != nil {
		return err
	}
	return p.report(all.firstArguments)
}

// closing unmaps the inputs after the last weights, since Windows replaces no file that is mapped.
type closing struct {
	io.WriterTo
	release func() error
}

func (c closing) WriteTo(w io.Writer) (int64, error) {
	n, err := c.WriterTo.WriteTo(w)
	return n, errors.Join(err, c.release())
}

// contents gathers all of a bundle but the runtimes and the weights' bytes, and checks
// that it would run. The findings are the sum of the parts'.
func (p *packing) contents(ctx context.Context, l *lineup) (c bundler.Contents, all findings, err error) {
	if err := p.applyTo(l); err != nil {
		return c, all, err
	}
	if err := p.settleProjectors(ctx, l); err != nil {
		return c, all, err
	}
	if err := p.settleDrafts(ctx, l); err != nil {
		return c, all, err
	}
	c.Args, c.Files = l.arguments, l.files
	if p.keyFile != "" {
		if c.Key, err = readPrivateKey(p.keyFile); err != nil {
			return c, all, err
		}
	}
	for _, part := range l.parts {
		found, err := survey(ctx, part, l.defaults())
		if err := cmp.Or(err, part.checkTemplate(l.defaults())); err != nil {
			return c, all, err
		}
		c.Weights = append(c.Weights, bundler.Source{Label: part.Label, Size: found.size})
		all.size, all.types = all.size+found.size, append(all.types, found.types...)
		if part.Role == bundler.RoleModel {
			all.firstArguments = found.firstArguments
		}
	}
	if len(l.models()) > 1 {
		all.firstArguments = "--server"
	}
	p.bringLicenses(ctx, l)
	p.noteSecrets(l)
	p.noteOtherModel(l)
	notes, _ := runtime.CheckDefaults(c.Args) // They have passed with the models.
	for _, note := range notes {
		p.notef("In the default arguments, %s.", note)
	}
	return c, all, nil
}

// applyTo makes the flags' changes to the settings.
func (p *packing) applyTo(l *lineup) (err error) {
	given, err := p.readFiles()
	if err != nil {
		return err
	}
	if !l.lasting {
		p.noteReplaced(l.arguments)
	}
	l.settings = p.apply(l.settings, given)
	for _, part := range l.parts {
		if kept := withoutOverriding(part.Args, given); len(kept) < len(part.Args) {
			p.notef("The bundle's new system prompt or chat template replaces the own one of %s.", part.Name)
			part.Args = kept
		}
	}
	if err := p.addOwnArguments(l); err != nil {
		return err
	}
	arguments := l.arguments
	for _, part := range l.parts {
		arguments = slices.Concat(arguments, part.Args)
	}
	return settings{arguments: arguments, files: l.files}.check()
}

// fetch also verifies a bundle, so that damage never gets new hashes.
func (p *packing) fetch(ctx context.Context, part *part, updated string) error {
	inputs, err := part.model.Fetch(ctx)
	if err != nil {
		return err
	}
	return checkOutput(p.output, slices.DeleteFunc(inputs, func(input string) bool { return sameFile(input, updated) })...)
}

// addRuntimes also adds their kernels, for matrices of the given types.
func (p *packing) addRuntimes(ctx context.Context, c *bundler.Contents, types []string) (err error) {
	if c.Runtimes = p.runtimes.kept; c.Runtimes != nil {
		return p.ptx.checkKept(types)
	}
	defer debug.FreeOSMemory()
	var foreign bool
	if c.Runtimes, foreign, err = p.runtimes.load(ctx, p.notef); err != nil {
		return err
	}
	kernels, err := kernelMembers(ctx, types, p.ptx, foreign)
	maps.DeleteFunc(c.Files, func(name string, _ []byte) bool { return isKernelMember(name) })
	maps.Copy(c.Files, kernels)
	return err
}

// report says what was written, and how to try it.
func (p *packing) report(firstArguments string) error {
	written, err := bundler.Open(p.output)
	if err != nil {
		return err
	}
	defer written.Close()
	if written.Format > 1 {
		p.notef("The bundle holds %s.", bundleLineup(p.output, written).names())
	}
	if beside := sideFiles(written); len(beside) > 0 {
		p.notef("Windows starts no file of 4 GiB or more, so the weights are in %s. Keep the files together.", strings.Join(beside, ", "))
	}
	targets := targetsOf(written)
	p.noteExtension(targets)
	switch {
	case !slices.Contains(targets, target):
		return p.announce("It runs on " + strings.Join(targets, ", ") + ".")
	case len(written.Args) > 0: // They may choose another mode.
		return p.announce("Try: " + commandFor(p.output))
	}
	return p.announce("Try: " + commandFor(p.output) + " " + firstArguments)
}

// sideFiles lists the paths of the weights that lie beside a bundle.
func sideFiles(b *bundler.Bundle) (paths []string) {
	for _, w := range b.Weights {
		if w.File != "" && !slices.Contains(paths, w.File) {
			paths = append(paths, w.File)
		}
	}
	return paths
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
