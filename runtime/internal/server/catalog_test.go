package server

import (
	"context"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/registry"
)

// lone is the catalog of one model that a test has put together.
type lone struct{ *Model }

func (f *fixture) Ready(m *Model) { f.open(lone{m}) }

func (l lone) backend() string { return l.Backend }

func (lone) Lost() error { return nil }

func (l lone) cards() []card {
	traits := func() registry.Traits {
		_, infills := l.Tokenizer.Infill()
		return registry.Traits{Chats: l.Chat != nil, Reasons: l.Chat != nil && l.Chat.Reasons(), Infills: infills, Stop: l.Defaults.Stop}
	}
	described := registry.Card{
		Name: l.Name, Kind: registry.Kind(l.capability()), Vocabulary: l.Tokenizer.Size(), Metadata: gguf.Metadata{"general.architecture": "llama"},
	}
	return []card{{Card: described, traits: traits, context: l.Engine.Context(), engine: l.Engine}}
}

func (l lone) choose(string, registry.Kind) (card, error) { return l.cards()[0], nil }

func (l lone) dismiss(string, registry.Kind) error { return nil }

func (l lone) acquire(context.Context, string, registry.Kind) (*Model, func(), error) {
	return l.Model, func() {}, nil
}
