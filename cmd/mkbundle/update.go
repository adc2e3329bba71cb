package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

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
	flags.StringArrayVar(&o.removed, "remove", nil, "drop the file `NAME`, such as "+templateMember+"; may be repeated")
	o.register(flags)
	return flags
}

func (o *updateOptions) parse(arguments []string) error {
	bundles, err := o.packing.parse(o.flags(), arguments)
	switch {
	case err != nil:
		return err
	case len(bundles) != 1:
		return usagef("update takes one bundle: mkbundle update model.bin; arguments for it go after --")
	case o.modelOnly():
		return usagef("update writes a bundle, and %s is a name for a GGUF file; mkbundle create takes the model out", o.output)
	case o.keepRuntime && (len(o.runtimes.targets)+len(o.runtimes.paths) > 0 || o.ptx != ptxFlags{}):
		return usagef("--keep-runtime contradicts --target, --runtime, --ptx and --no-ptx")
	}
	o.bundle, o.output = bundles[0], cmp.Or(o.output, bundles[0])
	return o.checkDefaults()
}

// update writes the whole bundle anew, which is what keeps the old one whole
// until the last moment.
func update(arguments []string) error {
	var o updateOptions
	if err := o.parse(arguments); err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	old, err := bundler.Open(o.bundle)
	if err != nil {
		return err
	}
	defer old.Close()
	info, err := os.Stat(o.bundle)
	if err := cmp.Or(err, checkOutput(o.output, append(o.inputs(), old.WeightsFile)...)); err != nil {
		return err
	}
	inherited, err := o.inherit(old)
	if err != nil {
		return fmt.Errorf("%s: %w", o.bundle, err)
	}
	model := bundleModel(o.bundle, old)
	contents, err := o.contents(ctx, model, o.bundle, inherited)
	if err != nil {
		return err
	}
	// This verifies, so that damage never gets new hashes.
	if _, err := model.Fetch(ctx); err != nil {
		return err
	}
	if old.Signer != nil && contents.Key == nil {
		o.notef("The old signature cannot cover the new bundle; --sign gives it a new one.")
	}
	replaced, _ := os.Stat(o.output)
	if err := o.write(ctx, model, contents); err != nil || !os.SameFile(replaced, info) {
		return err
	}
	_ = os.Chmod(o.output, info.Mode().Perm()) // Some file systems have no modes.
	return nil
}

// inherit takes from the old bundle what the new one keeps.
func (o *updateOptions) inherit(old *bundler.Bundle) (settings, error) {
	o.runtimes.inherited = targetsOf(old)
	if o.keepRuntime {
		for _, r := range old.Runtimes {
			r.Executable = bytes.Clone(r.Executable)
			o.runtimes.kept = append(o.runtimes.kept, r)
		}
	}
	s, err := readSettings(old, func(name string) bool { return o.keepRuntime || !isKernelMember(name) })
	if err != nil {
		return s, err
	}
	for _, name := range o.removed {
		if _, found := s.files[name]; !found || isKernelMember(name) {
			return s, fmt.Errorf("it has no file %q to remove; `mkbundle inspect` lists them", name)
		}
		delete(s.files, name)
	}
	return s, nil
}
