package main

import (
	"bytes"
	"context"
	"debug/buildinfo"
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
	"mkbundle/internal/static"
)

// runtimeFlags choose the executables of a bundle.
type runtimeFlags struct {
	targets, paths []string

	// inherited are the targets of the bundle being updated, and kept its
	// runtimes if they are to stay.
	inherited []string
	kept      []bundler.Runtime
}

func (f *runtimeFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.targets, "target", nil,
		"pack for the systems in `LIST`, or all: "+strings.Join(launcher.Targets(), ", ")+"; several make one portable file")
	flags.StringArrayVar(&f.paths, "runtime", nil, "take a runtime from `PATH`: mkbundle built for a target, or a folder of such; may be repeated")
}

func (f *runtimeFlags) check() error {
	if slices.Equal(f.targets, []string{"all"}) {
		f.targets = launcher.Targets()
	}
	for _, name := range f.targets {
		if name != target && !slices.Contains(launcher.Targets(), name) {
			return usagef("unknown target %q; the targets are %s", name, strings.Join(launcher.Targets(), ", "))
		}
	}
	return nil
}

// load returns a runtime for each target, and whether any is not this program.
func (f *runtimeFlags) load(ctx context.Context, notef func(string, ...any)) (runtimes []bundler.Runtime, foreign bool, err error) {
	self, err := static.Executable()
	if err != nil {
		return nil, false, fmt.Errorf("cannot find this program's file, which is the bundle's runtime: %w", err)
	}
	given, folders, err := f.readGiven()
	if err != nil {
		return nil, false, err
	}
	targets := f.targets
	if len(targets) == 0 {
		targets = slices.Concat(f.inherited, slices.Collect(maps.Keys(given)))
	}
	if len(targets) == 0 {
		targets = []string{target}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		r, isGiven := given[name]
		if !isGiven && name == target {
			r = bundler.Runtime{Target: target, Version: currentVersion()}
			r.Executable, err = mapRuntime(self)
		} else if foreign = true; !isGiven {
			r, err = findRuntime(name, append(folders, installedFolders(self)...))
		}
		if err != nil {
			return nil, false, err
		}
		if r.Version != currentVersion() {
			notef("The runtime for %s is version %s; the model and the arguments were checked against %s.", name, r.Version, currentVersion())
		}
		mapped := r.Executable
		if err := makeStatic(ctx, &r); err != nil {
			notef("Warning: on %s the bundle will need glibc, since its runtime cannot be made static: %v.", name, err)
		}
		mmap.Evict(mapped)
		runtimes = append(runtimes, r)
	}
	return runtimes, foreign, ctx.Err()
}

// readGiven divides the values of --runtime into files, by target, and folders.
func (f *runtimeFlags) readGiven() (given map[string]bundler.Runtime, folders []string, err error) {
	given = map[string]bundler.Runtime{}
	for _, path := range f.paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			folders = append(folders, path)
			continue
		}
		r, err := readRuntime(path)
		switch _, twice := given[r.Target]; {
		case err != nil:
			return nil, nil, err
		case twice:
			return nil, nil, fmt.Errorf("%s is a second runtime for %s; give one", path, r.Target)
		case len(f.targets) > 0 && !slices.Contains(f.targets, r.Target):
			return nil, nil, fmt.Errorf("%s is for %s, which --target does not name", path, r.Target)
		}
		given[r.Target] = r
	}
	return given, folders, nil
}

// installedFolders are where a release archive and `make install` have the runtimes of this packer.
func installedFolders(self string) []string {
	if resolved, err := filepath.EvalSymlinks(self); err == nil {
		self = resolved
	}
	return []string{filepath.Join(self, "../runtimes"), filepath.Join(self, "../../lib/mkbundle/runtimes")}
}

// findRuntime looks for the file that `make runtimes` builds for a target.
func findRuntime(name string, folders []string) (bundler.Runtime, error) {
	file := launcher.FileName(name)
	for _, folder := range folders {
		path := filepath.Join(folder, file)
		if _, err := os.Stat(path); err != nil {
			continue
		}
		r, err := readRuntime(path)
		if err == nil && r.Target != name {
			err = fmt.Errorf("%s is for %s, despite its name", path, r.Target)
		}
		return r, err
	}
	return bundler.Runtime{}, fmt.Errorf("found no runtime for %s: there is no %s in %s; release archives have it, `make install` builds it, and --runtime names another place",
		name, file, strings.Join(folders, " or "))
}

// readRuntime learns an executable's target and version without running it.
func readRuntime(path string) (r bundler.Runtime, err error) {
	const maxBytes = 256 << 20
	bundle, err := bundler.Open(path)
	if err == nil {
		bundle.Close()
		return r, fmt.Errorf("%s is a bundle; a runtime is the plain mkbundle executable", path)
	} else if !errors.Is(err, bundler.ErrNotBundle) {
		return r, err
	}
	if info, err := os.Stat(path); err == nil && info.Size() <= maxBytes {
		if r.Executable, err = mapRuntime(path); err != nil {
			return r, err
		}
	}
	defer mmap.Evict(r.Executable)
	build, err := buildinfo.Read(bytes.NewReader(r.Executable))
	if err != nil || !strings.HasPrefix(build.Path, "mkbundle/cmd/mkbundle") {
		return r, fmt.Errorf("%s is not an mkbundle executable", path)
	}
	values := map[string]string{}
	for _, setting := range build.Settings {
		values[setting.Key] = setting.Value
	}
	r.Target, r.Version = values["GOOS"]+"/"+values["GOARCH"], versionOf(build)
	return r, nil
}

// mapRuntime maps a file until the program ends, so that it takes memory only while it is read.
func mapRuntime(path string) ([]byte, error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	return mapping.Data, nil
}

// makeStatic frees a Linux runtime from glibc, or leaves it as it is.
func makeStatic(ctx context.Context, r *bundler.Runtime) error {
	if !strings.HasPrefix(r.Target, "linux/") {
		return nil
	}
	defer debug.FreeOSMemory() // Two patched copies need not add up.
	patched, err := static.Patch(r.Executable)
	if err == nil && patched != nil && r.Target == target {
		err = static.Try(ctx, patched)
	}
	if err == nil && patched != nil {
		r.Executable = mmap.Spill(patched)
	}
	return err
}

func targetsOf(b *bundler.Bundle) (targets []string) {
	for _, r := range b.Runtimes {
		targets = append(targets, r.Target)
	}
	return targets
}
