package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A layer is one list of arguments, the bundle's defaults or the user's, cut
// into its mode and its flags. What a flag means is not known before the mode is.
type layer struct {
	mode  *mode
	flags []argument
}

type argument struct{ spelling, value string }

// parse reads the bundle's default arguments, then the user's over them.
func parse(defaults, args []string) (*options, error) {
	o, packed, err := parseDefaults(defaults)
	if err != nil {
		return nil, fmt.Errorf("in the bundle's default arguments, %w", err)
	}
	user, err := o.scan(args)
	if err != nil {
		return nil, err
	}
	o.mode = cmp.Or(user.mode, packed.mode)
	if user.hasPrompt() && takesNoPrompt(o.mode) {
		if user.mode != nil {
			return nil, fmt.Errorf("%s takes no -p or -f; leave out %s to continue a text", o.mode.name, o.mode.words[0])
		}
		o.mode = modeNamed(modeCompletion)
	}
	if o.unused, err = o.apply(user, cmp.Or(o.mode, modeNamed(modeChat))); err != nil {
		return nil, err
	}
	if o.help || o.version {
		o.mode = user.mode
		return o, nil
	}
	o.mode = cmp.Or(o.mode, modeNamed(modeChat))
	return o, o.checkRunnable()
}

// parseDefaults reads default arguments in their own mode, so that the -n 100
// of a packed server never becomes a setting of the user's bench.
func parseDefaults(defaults []string) (*options, layer, error) {
	o := newOptions()
	packed, err := o.scan(defaults)
	if err != nil {
		return nil, layer{}, err
	}
	if packed.mode == nil && packed.hasPrompt() {
		packed.mode = modeNamed(modeCompletion)
	}
	if _, err := o.apply(packed, packed.mode); err != nil {
		return nil, layer{}, err
	}
	if o.help || o.version {
		return nil, layer{}, errors.New("--help or --version would keep the model from ever running")
	}
	return o, packed, nil
}

func takesNoPrompt(m *mode) bool {
	return m == nil || m.name == modeChat || m.name == modeServer
}

func (l layer) hasPrompt() bool {
	return slices.ContainsFunc(l.flags, func(a argument) bool {
		return slices.Contains(strings.Fields(promptSpellings+" "+fileSpellings), a.spelling)
	})
}

// scan pairs each flag with its value and picks out the mode, of which the last
// counts. As in llama.cpp, underscores in a long flag equal dashes.
func (o *options) scan(args []string) (layer, error) {
	var l layer
	for i := 0; i < len(args); i++ {
		if m := modeChosenBy(args[i]); m != nil {
			l.mode = m
			continue
		}
		spelling, value, hasValue := strings.Cut(args[i], "=")
		spelling = strings.ReplaceAll(spelling, "_", "-")
		_, flag := o.lookup(spelling, nil)
		switch {
		case args[i] == "--":
			// Other programs need it before their flags; nothing here does.
			continue
		case !strings.HasPrefix(spelling, "-"):
			return l, fmt.Errorf("%q is neither a mode nor a flag; a prompt goes after -p, in quotes", args[i])
		case flag == nil:
			return l, fmt.Errorf("unknown flag %q", args[i])
		case hasValue:
		case flag.NoOptDefVal != "":
			value = flag.NoOptDefVal
		case i+1 == len(args):
			return l, fmt.Errorf("%s needs a value", spelling)
		default:
			i++
			value = args[i]
		}
		l.flags = append(l.flags, argument{spelling, value})
	}
	return l, nil
}

// lookup finds the flag with a spelling, and prefers one that the mode uses.
func (o *options) lookup(spelling string, m *mode) (group *flagGroup, flag *pflag.Flag) {
	for _, g := range o.groups {
		if name, ok := g.names[spelling]; ok && (group == nil || g.appliesTo(m) && !group.appliesTo(m)) {
			group, flag = g, g.Lookup(name)
		}
	}
	return group, flag
}

// apply sets a layer's flags, and returns those that the mode does not use. A
// list, such as the stop strings, replaces the list of an earlier layer.
func (o *options) apply(l layer, m *mode) (unused []string, err error) {
	seen := map[*pflag.Flag]bool{}
	for _, a := range l.flags {
		group, flag := o.lookup(a.spelling, m)
		if !seen[flag] && !group.appliesTo(m) {
			unused = append(unused, a.spelling)
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok && !seen[flag] {
			if err := list.Replace(nil); err != nil {
				return nil, err
			}
		}
		seen[flag] = true
		if err := group.Set(flag.Name, a.value); err != nil {
			return nil, fmt.Errorf("%s %.60q: %w", a.spelling, a.value, refusal(flag, err))
		}
	}
	return unused, nil
}

// refusal strips pflag's wording, which names a spelling that the user may not have used.
func refusal(flag *pflag.Flag, err error) error {
	if flag.Value.Type() == "bool" {
		return errors.New("want true or false")
	}
	return cmp.Or(errors.Unwrap(err), err)
}
