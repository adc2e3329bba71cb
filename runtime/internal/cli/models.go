package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/bundler"
	"mkbundle/internal/static"
	"mkbundle/runtime/internal/flags"
	"mkbundle/runtime/internal/modelfile"
	"mkbundle/runtime/internal/registry"
)

// findEntries returns the models that the run may use: the bundle's, or those that -m names.
// They stay mapped until the run ends.
func (a *app) findEntries(ctx context.Context) ([]*registry.Entry, error) {
	file := modelfile.File{Name: a.Name, Weights: a.Weights, Defaults: a.Defaults, Members: a.Members}
	if a.Weights == nil && a.Model != nil {
		file.Weights = modelfile.Lone(a.Model)
	}
	entries, err := file.Entries(ctx, a.options, a.once)
	name := a.options.Weights
	if err != nil || name == "" {
		return entries, err
	}
	// A file keeps the meaning that -m has always had, unless a model was given that name.
	isNamed := func(w bundler.Weights) bool { return w.Name != "" }
	if e := registry.Find(entries, name); e != nil && slices.ContainsFunc(a.Weights, isNamed) {
		a.chosen = e
		return entries, nil
	}

	var weights []byte
	if weights, file.Name, err = a.mapWeights(ctx, name); errors.Is(err, fs.ErrNotExist) && len(entries) > 1 {
		return nil, fmt.Errorf("%.100q is neither a file nor one of the models %s", name, strings.Join(registry.Names(entries), ", "))
	} else if err != nil {
		return nil, err
	}
	// Only a bundle that names its models gives another name than the file's.
	if file.Name != filepath.Base(name) {
		if other, err := modelfile.Open(name); err == nil {
			a.unmap = append(a.unmap, other.Close)
			if other.HasSeveral() {
				return other.Entries(ctx, a.options.ForForeignFile(), a.once)
			}
		}
	}
	file.Weights = modelfile.Lone(weights)
	return file.Entries(ctx, a.options, a.once)
}

var errNoModel = errors.New("there is no model to run; name one with -m, or serve a folder with --server --models-dir")

// choose returns the model that -m names, or else the first that suits the mode.
func (a *app) choose(entries []*registry.Entry) (e *registry.Entry, err error) {
	mode := a.options.Start()
	switch {
	case len(entries) == 0:
		return nil, errNoModel
	case a.chosen != nil:
		e = a.chosen
	case mode == flags.ModeEmbed:
		if e, err = registry.Choose(entries, "", registry.Embed); err != nil {
			e, err = registry.Choose(entries, "", registry.Generate) // which can embed too
		}
	case mode == flags.ModeChat, mode == flags.ModeBatch, mode == flags.ModeCompletion, mode == flags.ModePerplexity:
		e, err = registry.Choose(entries, "", registry.Generate)
	default:
		e = entries[0]
	}
	if err != nil {
		return nil, err
	}
	for _, passed := range entries[:slices.Index(entries, e)] {
		passed.Rest()
	}
	if mode == flags.ModeEmbed {
		e.Rest() // A header that was read to generate will not do.
		e.Config.Embedding, e.Config.Spans = true, embedBatch
	}
	a.Name = e.Name()
	return e, nil
}

// served returns the server's models: those of entries, or only the one that -m
// names, and after them those of --models-dir.
func (a *app) served(ctx context.Context) ([]*registry.Entry, error) {
	entries, err := a.entries(ctx)
	if err != nil {
		return nil, err
	}
	if a.chosen != nil {
		entries = []*registry.Entry{a.chosen}
	}
	if path := a.options.Models.Folder; path != "" {
		// The running bundle's models are there already.
		self, _ := static.Executable()
		skip := []string{self, a.Command[0]}
		if a.chosen == nil && a.options.Weights != "" {
			skip = []string{a.options.Weights}
		}
		folder, err := modelfile.OpenFolder(ctx, path, skip, entries, a.options, a.once)
		if err != nil {
			return nil, err
		}
		a.unmap = append(a.unmap, folder.Close)
		if entries = append(entries, folder.Entries...); len(entries) == 0 {
			return nil, fmt.Errorf("%s holds no bundle and no GGUF file", path)
		}
	}
	if len(entries) == 0 {
		return nil, errNoModel
	}
	return entries, nil
}
