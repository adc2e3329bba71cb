package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mkbundle/bundler"
	"mkbundle/internal/argfile"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// A lineup is what a bundle is made of: weight files, and the settings that they
// share. Either all its parts have names, or it has one without.
type lineup struct {
	parts []*part
	settings
}

// A part is a weight file on its way into a bundle.
type part struct {
	bundler.Label
	model source.Model
	// source is the model as it was opened, which may bring a projector.
	source source.Model
	// origin is what named it, for messages, and spare its name if it comes to need one.
	origin, spare string
	// noTemplate says why it cannot chat unless it is given a template.
	noTemplate error
}

func (p *part) name() string { return cmp.Or(p.Name, p.spare) }

// folder starts the names of the small files that belong to a named part.
func (p *part) folder() string { return path.Dir(bundler.Label{Name: p.name()}.Member()) + "/" }

// nameFrom makes a valid name of a file's or a repository's.
func nameFrom(text string) string {
	name := strings.Trim(regexp.MustCompile(`[^\pL\p{Nd}._-]+`).ReplaceAllString(text, "-"), ".-")
	for name != "" && bundler.CheckName(name) != nil { // It is too long.
		name = name[:len(name)-1]
	}
	return cmp.Or(name, "model")
}

// single is a lineup of one model without a name.
func single(model source.Model, origin, spare string, s settings) *lineup {
	return &lineup{[]*part{{Label: bundler.Label{Role: bundler.RoleModel}, model: model, source: model, origin: origin, spare: nameFrom(spare)}}, s}
}

// lineupOf takes over the settings that a model comes with.
func lineupOf(model source.Model, argument string) *lineup {
	l := single(model, argument, model.Name(), settings{files: map[string][]byte{}})
	if c, ok := model.(*source.Configured); ok {
		l.arguments, l.lasting, l.parts[0].noTemplate = c.Arguments, true, c.NoTemplate
		for member, text := range map[string]string{systemMember: c.System, templateMember: c.Template, licenseMember: c.License} {
			if text != "" {
				l.files[member] = []byte(text)
			}
		}
	}
	return l
}

func (l *lineup) models() []*part {
	return slices.DeleteFunc(slices.Clone(l.parts), func(p *part) bool { return p.Role != bundler.RoleModel })
}

func (l *lineup) names() string {
	var names []string
	for _, p := range l.parts {
		names = append(names, p.name())
	}
	return strings.Join(names, ", ")
}

func (l *lineup) index(name string) int {
	return slices.IndexFunc(l.parts, func(p *part) bool { return strings.EqualFold(p.name(), name) })
}

// rename names the lineup's only model.
func (l *lineup) rename(name string) {
	model := l.models()[0]
	old := model.folder()
	model.Name = name
	for _, p := range l.parts {
		if p != model {
			p.Owner, p.Name = name, companionName(name, p.Role)
		}
	}
	l.moveFiles(old, model.folder())
}

// moveFiles replaces a prefix of the small files' names.
func (l *lineup) moveFiles(from, to string) {
	for _, name := range slices.Collect(maps.Keys(l.files)) {
		if rest, found := strings.CutPrefix(name, from); found && from != to {
			l.files[to+rest] = l.files[name]
			delete(l.files, name)
		}
	}
}

// remove drops a weight file and all that belongs to it.
func (l *lineup) remove(p *part) {
	l.parts = slices.DeleteFunc(l.parts, func(other *part) bool {
		goes := other == p || other.Owner != "" && other.Owner == p.Name
		if goes {
			maps.DeleteFunc(l.files, func(name string, _ []byte) bool { return strings.HasPrefix(name, other.folder()) })
		}
		return goes
	})
}

// keepOnly leaves one model and what belongs to it. If that is nothing, the model
// loses its name and its settings become the lineup's, as in a format 1 bundle.
func (l *lineup) keepOnly(model *part) {
	for _, other := range l.models() {
		if other != model {
			l.remove(other)
		}
	}
	if len(l.parts) > 1 || model.Name == "" {
		return
	}
	model.spare, model.Name = model.Name, ""
	l.moveFiles(model.folder()+licenseMember, licenseMember)
	for member, flag := range textFlags {
		text, rest := argfile.Cut(model.Args, flag)
		if len(rest) < len(model.Args) {
			l.files[member], model.Args = []byte(text), rest
			_, l.arguments = argfile.Cut(l.arguments, spellingsOf(member, l.arguments)...)
		}
	}
	l.arguments, model.Args = slices.Concat(l.arguments, model.Args), nil
}

// localize readies the models for the company of others: each gets a name, and as
// its own the settings that concern a model. Those of the process stay.
func (l *lineup) localize() error {
	own, shared, err := runtime.SplitDefaults(l.defaults())
	if err != nil {
		return err
	}
	for _, p := range l.models() {
		p.Name, p.Args = p.name(), slices.Concat(own, p.Args)
	}
	l.arguments = shared
	for member := range textFlags {
		delete(l.files, member)
	}
	return nil
}

// join adds another lineup's parts at an index, and its files.
func (l *lineup) join(other *lineup, at int, notef func(string, ...any)) error {
	first := other.models()[0]
	if err := other.localize(); err != nil {
		return fmt.Errorf("%s: %w", first.origin, err)
	}
	if len(other.arguments) > 0 {
		notef("These default arguments of %s are not a model's own, and are left out: %s", first.origin, quoteWithoutKeys(other.arguments))
	}
	for _, p := range other.parts {
		if i := l.index(p.Name); i >= 0 {
			return nameTaken(l.parts[i], p)
		}
	}
	other.moveFiles(licenseMember, first.folder()+licenseMember)
	for name, data := range other.files {
		if old, taken := l.files[name]; taken && !bytes.Equal(old, data) {
			return fmt.Errorf("%s carries a file %s, and so does another of the models; give one of the files another name", first.origin, name)
		}
		l.files[name] = data
	}
	l.parts = slices.Insert(l.parts, at, other.parts...)
	return nil
}

func nameTaken(holder, other *part) error {
	return usagef("%s and %s would both have the name %s; name them, as in NAME=MODEL", holder.origin, other.origin, other.name())
}

// put is join, but a model takes the place of one with its name.
func (l *lineup) put(other *lineup, notef func(string, ...any)) error {
	at := len(l.parts)
	// New weights alone keep all else. Settings that come with them replace the old.
	if i := l.index(other.parts[0].name()); i >= 0 && len(other.parts) == 1 && l.parts[i].Role == bundler.RoleModel {
		old, fresh := l.parts[i], other.parts[0]
		if isBare := len(other.defaults())+len(other.files)+len(fresh.Args) == 0; isBare || old.Name == "" {
			notef("%s replaces the model %s.", fresh.origin, old.name())
			old.model, old.source, old.origin, old.noTemplate = fresh.model, fresh.source, fresh.origin, fresh.noTemplate
			if !isBare {
				return l.adopt(other)
			}
			return nil
		}
	}
	if len(l.models()) == 1 {
		if err := l.localize(); err != nil {
			return err
		}
	}
	for _, p := range other.models() {
		if i := l.index(p.name()); i >= 0 {
			notef("%s replaces the model %s, with its settings.", p.origin, l.parts[i].Name)
			at = min(at, i)
			l.remove(l.parts[i])
		}
	}
	return l.join(other, min(at, len(l.parts)), notef)
}

// adopt gives a lineup of one unnamed model the settings of another's model. Those
// of the process stay.
func (l *lineup) adopt(other *lineup) error {
	other.keepOnly(other.parts[0])
	own, _, err := runtime.SplitDefaults(other.arguments)
	if err != nil {
		return err
	}
	_, shared, err := runtime.SplitDefaults(l.arguments)
	for member := range textFlags {
		delete(l.files, member)
	}
	maps.Copy(l.files, other.files)
	l.arguments = slices.Concat(shared, own)
	return err
}
