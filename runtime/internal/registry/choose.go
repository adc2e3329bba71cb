package registry

import (
	"fmt"
	"slices"
	"strings"
)

// An UnknownError refuses a name that could mean any of several models.
type UnknownError struct {
	Name   string
	Others []string
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("there is no model %.100q; choose one of %s", e.Name, strings.Join(e.Others, ", "))
}

// A KindError refuses work that the named model, or without a name every model, cannot do.
type KindError struct {
	Name   string
	Wanted Kind
	// Able are the models that can.
	Able []string
}

func (e *KindError) Error() string {
	work := map[Kind]string{Any: "be loaded", Generate: "generate text", Embed: "make embeddings", Rerank: "rerank", Infill: "fill in the middle"}[e.Wanted]
	if len(e.Able) == 0 {
		return "none of the models can " + work
	}
	return fmt.Sprintf("%s cannot %s; choose %s", e.Name, work, strings.Join(e.Able, " or "))
}

// Find returns the model with a name, or else with such an alias, or nil. Case
// does not matter, and neither does Ollama's ":latest".
func Find(entries []*Entry, name string) *Entry {
	plain := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), ":latest") }
	matches := func(other string) bool { return plain(other) == plain(name) }
	for _, test := range []func(*Entry) bool{
		func(e *Entry) bool { return e.Name() == name },
		func(e *Entry) bool { return matches(e.Name()) },
		func(e *Entry) bool { return slices.ContainsFunc(e.Aliases, matches) },
	} {
		if i := slices.IndexFunc(entries, test); i >= 0 {
			return entries[i]
		}
	}
	return nil
}

// Choose returns the model for some work: the named one, or without a name the first
// that can do it. An unknown name is accepted where only one model could be meant.
// A lone model is always chosen, so that it can say for itself what it cannot do.
func Choose(entries []*Entry, name string, kind Kind) (*Entry, error) {
	if len(entries) == 1 {
		return entries[0], nil
	}
	can := func(e *Entry) bool { return e.can(kind) }
	// Only the headers up to the chosen one are read, unless there is a mistake to explain.
	named := Find(entries, name)
	switch {
	case name == "":
		if i := slices.IndexFunc(entries, can); i >= 0 {
			return entries[i], nil
		}
	case named != nil && can(named):
		return named, nil
	case named != nil && named.Card().Err != nil:
		return nil, named.Card().Err
	}
	able := slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return !can(e) })
	switch {
	case len(able) == 0:
		return nil, &KindError{Wanted: kind}
	case named != nil:
		return nil, &KindError{named.Name(), kind, Names(able)}
	case len(able) > 1:
		return nil, &UnknownError{name, Names(able)}
	}
	return able[0], nil
}

func (e *Entry) can(kind Kind) bool {
	card := e.Card()
	if kind == Infill {
		return card.Kind == Generate && e.Traits().Infills
	}
	return card.Err == nil && (kind == Any || card.Kind == kind)
}

// Names returns the name of each model.
func Names(entries []*Entry) (names []string) {
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}
