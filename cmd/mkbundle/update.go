package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
)

type updateOptions struct {
	packing
	bundle      string
	removed     []string
	keepRuntime bool
}

func (o *updateOptions) flags() *pflag.FlagSet {
	flags := newFlags("update")
	flags.StringVarP(&o.output, "output", "o", "", "write a new `FILE`, and leave the bundle as it is")
	flags.BoolVar(&o.keepRuntime, "keep-runtime", false, "keep the bundle's runtimes and kernels")
	flags.StringArrayVar(&o.removed, "remove", nil, "drop the model or the file `NAME`, such as "+templateMember+"; may be repeated")
	o.register(flags)
	return flags
}

func (o *updateOptions) parse(arguments []string) error {
	rest, err := o.packing.parse(o.flags(), arguments)
	switch {
	case err != nil:
		return err
	case len(rest) == 0:
		return usagef("update needs a bundle: mkbundle update model.bin")
	case o.modelOnly():
		return usagef("update writes a bundle, and %s is a name for a GGUF file; mkbundle create takes the model out", o.output)
	case o.keepRuntime && (len(o.runtimes.targets)+len(o.runtimes.paths) > 0 || o.ptx.insist || o.ptx.decline):
		return usagef("--keep-runtime contradicts --target, --runtime, --ptx and --no-ptx")
	}
	o.bundle, o.output = rest[0], cmp.Or(o.output, rest[0])
	return cmp.Or(o.setModels(rest[1:]), o.checkDefaults())
}

// update writes the whole bundle anew, which is what keeps the old one whole
// until the last moment.
func update(arguments []string) error {
	var o updateOptions
	if err := o.parse(arguments); err != nil {
		return err
	}
	ctx, stop := startPacking()
	defer stop()
	old, err := bundler.Open(o.bundle)
	if err != nil {
		return err
	}
	defer old.Close()
	o.releases = append(o.releases, old.Close)
	info, err := os.Stat(o.bundle)
	if err := cmp.Or(err, checkOutput(o.output, append(o.inputs(), sideFiles(old)...)...)); err != nil {
		return err
	}
	l, err := o.inherit(old)
	if err != nil {
		return fmt.Errorf("%s: %w", o.bundle, err)
	}
	first := l.parts[0].model
	if err := o.changeModels(ctx, l); err != nil {
		return err
	}
	// The files and the runtimes need this even if no model stays.
	if _, err := first.Fetch(ctx); err != nil {
		return err
	}
	if old.Signer != nil && o.keyFile == "" {
		o.notef("The old signature cannot cover the new bundle; --sign gives it a new one.")
	}
	if old.Authenticode {
		o.notef("The new bundle has no Authenticode signature; sign it again.")
	}
	inPlace := sameFile(o.output, o.bundle)
	if err := o.pack(ctx, l, o.bundle); err != nil || !inPlace {
		return err
	}
	_ = os.Chmod(o.output, info.Mode().Perm()) // Some file systems have no modes.
	return nil
}

// inherit takes from the old bundle what the new one keeps.
func (o *updateOptions) inherit(old *bundler.Bundle) (l *lineup, err error) {
	o.runtimes.inherited = targetsOf(old)
	if o.keepRuntime {
		o.runtimes.kept = old.Runtimes
		if err := o.ptx.keep(old); err != nil {
			return nil, err
		}
	}
	l = bundleLineup(o.bundle, old)
	l.settings, err = readSettings(old, func(name string) bool { return o.keepRuntime || !isKernelMember(name) })
	if o.hasDefaults { // or else they could become a model's own
		o.noteReplaced(old.Args)
		l.arguments = nil
	}
	return l, err
}

// changeModels removes what --remove names, and adds or replaces the MODELs.
func (o *updateOptions) changeModels(ctx context.Context, l *lineup) error {
	for _, name := range o.removed {
		if _, found := l.files[name]; found && !isKernelMember(name) {
			delete(l.files, name)
		} else if i := l.index(name); i >= 0 {
			l.remove(l.parts[i])
		} else {
			return fmt.Errorf("%s has no file or model %q to remove; `mkbundle inspect` lists them", o.bundle, name)
		}
	}
	added, err := o.openAll(ctx, true)
	if err != nil {
		return err
	}
	var fresh []*part
	for _, other := range added {
		for _, p := range other.parts {
			if i := l.index(p.name()); i >= 0 && slices.Contains(fresh, l.parts[i]) {
				return nameTaken(l.parts[i], p)
			}
		}
		fresh = append(fresh, other.parts...)
		if err := l.put(other, o.notef); err != nil {
			return err
		}
	}
	if len(l.parts) == 0 {
		return fmt.Errorf("%s would be left without a model", o.bundle)
	}
	return nil
}
