package flags

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Parse reads llama.cpp's environment variables, the bundle's default arguments
// over them, the user's over those, and last the defaults that are pinned.
func Parse(environment, defaults, args []string) (*Options, error) {
	o := newOptions()
	if err := o.applyEnvironment(environment); err != nil {
		return nil, err
	}
	packed, err := o.applyDefaults(defaults)
	if err != nil {
		return nil, err
	}
	user, err := o.scan(args)
	if err != nil {
		return nil, err
	}
	o.mode, o.packed = chooseMode(packed, user), packed
	o.start, o.environment, o.user = chooseStart(o.mode, packed, user), environment, user
	unused, err := o.apply(user.flags, o.start)
	if err != nil {
		return nil, err
	}
	unused = slices.DeleteFunc(unused, o.uses)
	if o.Notes = user.notes; len(unused) > 0 {
		o.Notes = append(o.Notes, fmt.Sprintf("%s has no use for %s", o.mode.name, strings.Join(unused, ", ")))
	}
	if o.onlyPrints() {
		o.mode = user.mode
		return o, nil
	}
	if err := o.applyPinned(packed, user); err != nil {
		return nil, err
	}
	o.dropUnused()
	if user.has("--log-disable") {
		o.Notes = nil
	}
	return o, o.checkRunnable()
}

// dropUnused takes back the flags of other modes that loading a model would obey,
// so that a bench never replaces the prompt cache of a packed chat.
func (o *Options) dropUnused() {
	if !o.uses("--prompt-cache") {
		o.PromptCache = ""
	}
	if !o.uses("--embedding") {
		o.Model.Embedding, o.Model.Reranking = false, false
	}
}

// uses reports whether the chosen mode has a use for a flag.
func (o *Options) uses(spelling string) bool {
	group, _ := o.lookup(spelling, o.mode)
	return group.appliesTo(o.mode)
}

// chooseStart returns the mode itself, or for doctor the one that would run without that word.
func chooseStart(m *mode, packed, user layer) *mode {
	if m.name != ModeDoctor {
		return m
	}
	user.mode = nil
	for _, word := range user.words {
		if other := modeChosenBy(word); other.name != ModeDoctor {
			user.mode = other
		}
	}
	if user.mode == nil && user.has("-np --parallel --models-dir") {
		return modeNamed(ModeServer)
	}
	return chooseMode(packed, user)
}

// chooseMode turns a completion with an image into one answer: a template must place the image.
func chooseMode(packed, user layer) *mode {
	chosen := namedMode(packed, user)
	if chosen.name == ModeCompletion && user.has(imageSpelling) {
		return modeNamed(ModeChat)
	}
	return chosen
}

func namedMode(packed, user layer) *mode {
	isConversation := packed.mode == nil || packed.mode.name == ModeServer || packed.mode.name == ModeChat && !packed.hasPrompt()
	if user.mode == nil && user.hasPrompt() && isConversation {
		return modeNamed(ModeCompletion)
	}
	return cmp.Or(user.mode, packed.mode, modeNamed(ModeChat))
}

// applyDefaults reads default arguments in their own mode, so that the -n 100
// of a packed server never becomes a setting of the user's bench.
func (o *Options) applyDefaults(defaults []string) (layer, error) {
	packed, err := o.scan(defaults)
	if packed.mode == nil && packed.hasPrompt() {
		packed.mode = modeNamed(ModeCompletion)
	}
	if err == nil {
		_, err = o.apply(packed.flags, packed.mode)
	}
	if err == nil && o.onlyPrints() {
		err = errors.New("--help, --version, --licenses or --completions would keep the model from ever running")
	}
	if err != nil {
		return layer{}, fmt.Errorf("in the default arguments, %w", err)
	}
	return packed, nil
}

func (o *Options) applyPinned(packed, user layer) error {
	pinned := slices.DeleteFunc(slices.Clone(packed.flags), func(a argument) bool { return !a.pinned })
	for _, a := range pinned {
		group, flag := o.lookup(a.spelling, packed.mode)
		if group.appliesTo(o.mode) && user.has(strings.Join(group.spellings[flag.Name], " ")) {
			o.Notes = append(o.Notes, fmt.Sprintf("the bundle pins %s, so yours has no effect", a.spelling))
		}
	}
	_, err := o.apply(pinned, packed.mode)
	return err
}

// lookup finds the flag with a spelling, and prefers one that the mode uses.
func (o *Options) lookup(spelling string, m *mode) (group *flagGroup, flag *pflag.Flag) {
	for _, g := range o.groups {
		if name, ok := g.names[spelling]; ok && (group == nil || g.appliesTo(m) && !group.appliesTo(m)) {
			group, flag = g, g.Lookup(name)
		}
	}
	return group, flag
}

// apply sets flags, and returns those that the mode does not use. A list, such
// as the stop strings, replaces the list of an earlier layer.
func (o *Options) apply(flags []argument, m *mode) (unused []string, err error) {
	seen := map[*pflag.Flag]bool{}
	for _, a := range flags {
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
	if flag.NoOptDefVal == "true" {
		return errors.New("want true or false")
	}
	return cmp.Or(errors.Unwrap(err), err)
}
