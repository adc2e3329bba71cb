package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/argfile"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// A named value is NAME=VALUE on the command line, or a VALUE alone.
type named struct{ name, value string }

// cutName leaves a path with = in it whole, if it exists or cannot start with a name.
func cutName(argument string) named {
	name, value, found := strings.Cut(argument, "=")
	path, _ := cutMember(argument)
	if _, err := os.Stat(path); !found || err == nil || strings.ContainsAny(name, `/\`) {
		return named{value: argument}
	}
	return named{name, value}
}

// modelFlags are the [NAME=]MODEL arguments, and the flags that concern one of them.
type modelFlags struct {
	models                []named
	quants, adapters, own []named

	// releases unmap the bundles and llamafiles among the models.
	releases []func() error
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.Func("quant", quantHelp("[NAME=]TYPE"), func(text string) error {
		f.quants = append(f.quants, cutName(text))
		_, err := parseQuant(cutName(text).value)
		return err
	})
	flags.Func("lora", "merge `[NAME=]ADAPTER`, a PEFT folder or a GGUF adapter, before quantizing; may be repeated", func(text string) error {
		if f.adapters = append(f.adapters, cutName(text)); cutName(text).value == "" {
			return errors.New("it names no adapter")
		}
		return nil
	})
	flags.Func("args", "give one model default arguments of its own: `NAME='ARGUMENTS'`; none drops those that it has", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if f.own = append(f.own, named{name, value}); !found || bundler.CheckName(name) != nil {
			return errors.New("start with the model's name, as in --args talk='--temp 0.2'")
		}
		_, err := argfile.Split(value)
		return err
	})
}

// setModels takes the MODEL arguments, and checks that the flags can tell them apart.
func (f *modelFlags) setModels(arguments []string) error {
	for _, argument := range arguments {
		m := cutName(argument)
		if m.value == "" {
			return usagef("%q names no model", argument)
		} else if err := bundler.CheckName(m.name); m.value != argument && err != nil {
			return usageError{err}
		} else if m.name != "" && f.has(m.name) {
			return usagef("two models have the name %s", m.name)
		}
		f.models = append(f.models, m)
	}
	for _, given := range slices.Concat(f.quants, f.adapters) {
		if given.name != "" && !f.has(given.name) {
			return usagef("%[1]s=%[2]s is for a model that is not given; add %[1]s=MODEL", given.name, given.value)
		} else if len(f.models) == 0 {
			return usagef("--quant and --lora apply to a model that is given, as in NAME=MODEL")
		}
	}
	if len(f.models) > 1 && slices.ContainsFunc(f.adapters, func(a named) bool { return a.name == "" }) {
		return usagef("with several models, --lora must say which it is for: NAME=MODEL --lora NAME=ADAPTER")
	}
	return nil
}

func (f *modelFlags) has(name string) bool {
	return slices.ContainsFunc(f.models, func(m named) bool { return strings.EqualFold(m.name, name) })
}

// paths lists the arguments that may be files.
func (f *modelFlags) paths() (paths []string) {
	for _, given := range slices.Concat(f.models, f.adapters) {
		path, _ := cutMember(given.value)
		paths = append(paths, path)
	}
	return paths
}

// optionsFor prefers a --quant with the model's name to one without.
func (f *modelFlags) optionsFor(name string) source.Options {
	o := source.Options{Log: os.Stderr}
	for _, wanted := range []string{"", name} {
		for _, q := range f.quants {
			if strings.EqualFold(q.name, wanted) {
				o.Quant, _ = parseQuant(q.value) // It has passed as a flag.
			}
		}
	}
	for _, a := range f.adapters {
		if a.name == "" || strings.EqualFold(a.name, name) {
			o.Adapters = append(o.Adapters, a.value)
		}
	}
	return o
}

// openAll returns a lineup for each MODEL, and reads no weights. withArguments says
// whether a llamafile's are wanted.
func (f *modelFlags) openAll(ctx context.Context, withArguments bool) (lineups []*lineup, err error) {
	for _, m := range f.models {
		l, err := f.open(ctx, m.value, f.optionsFor(m.name), withArguments)
		switch {
		case errors.Is(err, source.ErrMissing) && m.name == "" && len(lineups) > 0:
			return nil, usagef("%w; arguments for the bundle go after --", err)
		case err != nil:
			return nil, err
		case m.name != "" && len(l.models()) > 1:
			return nil, l.chooseOne(m.value)
		case m.name != "":
			l.rename(m.name)
		}
		lineups = append(lineups, l)
	}
	return lineups, nil
}

func (l *lineup) chooseOne(argument string) error {
	return fmt.Errorf("%s holds %s; choose one as in %[1]s@%[3]s", argument, l.names(), l.models()[0].Name)
}

func (f *modelFlags) open(ctx context.Context, argument string, o source.Options, withArguments bool) (*lineup, error) {
	model, err := openSource(ctx, argument, o)
	if err != nil {
		return nil, err
	}
	packed, isPacked := model.(*packedModel)
	if !isPacked {
		return lineupOf(model, argument), nil
	}
	f.releases = append(f.releases, packed.release)
	l, err := packed.lineup(withArguments)
	if err != nil {
		return nil, err
	}
	if len(o.Adapters) > 0 && len(l.models()) > 1 {
		return nil, l.chooseOne(argument)
	}
	for _, p := range l.models() {
		if p.model, err = source.Rewrite(ctx, p.model, p.origin, o); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (f *modelFlags) release() (err error) {
	for _, release := range f.releases {
		err = errors.Join(err, release())
	}
	return err
}

// addOwnArguments applies --args.
func (f *modelFlags) addOwnArguments(l *lineup) error {
	for _, given := range f.own {
		i := l.index(given.name)
		if i < 0 {
			return usagef("--args is for %s, and the models are %s", given.name, l.names())
		}
		arguments, _ := argfile.Split(given.value) // They have passed as a flag.
		_, shared, err := runtime.SplitDefaults(arguments)
		switch p := l.parts[i]; {
		case err != nil:
			return usagef("--args %s: %w", given.name, err)
		case len(shared) > 0:
			return usagef("--args %s: %s would apply to every model; put that after --", given.name, quoteArguments(shared))
		case len(arguments) == 0 && p.Name == "":
			_, l.arguments, _ = runtime.SplitDefaults(l.arguments) // They are checked with the model.
		case len(arguments) == 0:
			p.Args = nil
		case p.Name == "":
			l.arguments = slices.Concat(l.arguments, arguments)
		default:
			p.Args = slices.Concat(p.Args, arguments)
		}
	}
	return nil
}
