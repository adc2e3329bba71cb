package cli

import (
	"context"

	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/registry"
)

// addDraft gives the file of -md to the model that the run starts with. Without it the run is only slower, so it goes on.
func (a *app) addDraft(ctx context.Context, entries []*registry.Entry) {
	e := a.chosen
	if e == nil && len(entries) == 1 {
		e = entries[0]
	}
	if e == nil {
		a.notef("note: -md is for one model; choose it with -m")
		return
	}
	draft, _, release, err := openGGUF(ctx, a.options.Draft)
	if err != nil {
		a.notef("note: there is no drafter: %v", err)
		return
	}
	a.unmap = append(a.unmap, release)
	e.Config.Draft, e.Config.DraftName = draft, a.options.Draft
}

// CheckDraft reports why a drafter could not serve a model. Each is the start of a GGUF file.
func CheckDraft(start []byte, size int64, draft []byte, draftSize int64) error {
	return loader.CheckDraft(start, size, draft, draftSize)
}
