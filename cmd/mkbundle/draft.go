package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/source"
	"mkbundle/runtime"
)

// registerDrafts defines the flags that choose the drafters of a bundle's models.
func (f *companionFlags) registerDrafts(flags *pflag.FlagSet) {
	f.register(flags, bundler.RoleDraft,
		"let a model guess ahead with `[NAME=]MODEL`: a small one with its vocabulary, an MTP head or an assistant",
		"drop the drafters that the bundle has")
}

// settleDrafts gives each model the drafter that --draft names, or else leaves it the one that it has. It checks that they fit.
func (p *packing) settleDrafts(ctx context.Context, l *lineup) error {
	chosen, err := p.drafts.byModel(l)
	if err != nil {
		return err
	}
	for _, model := range l.models() {
		var file source.Model
		argument, isChosen := chosen[model]
		if isChosen {
			options := p.optionsFor(companionName(model.name(), bundler.RoleDraft))
			options.Adapters = nil
			file, err = source.Open(ctx, argument, options)
		}
		if err == nil && (isChosen || p.drafts.decline) {
			err = l.setCompanion(model, bundler.RoleDraft, file, argument)
		}
		if err != nil {
			return err
		}
		if draft := l.companion(model, bundler.RoleDraft); draft != nil {
			if err := checkCompanion(ctx, model.model, draft.model, runtime.CheckDraft); err != nil {
				return fmt.Errorf("%s cannot draft for %s: %w; name another with --draft, or give --no-draft", draft.origin, model.origin, err)
			}
		}
	}
	return nil
}
