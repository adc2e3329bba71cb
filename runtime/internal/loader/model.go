package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// A Model is ready for requests.
type Model struct {
	*Header
	Runner    *plan.Runner
	Engine    *engine.Engine
	Tokenizer *tokenizer.Tokenizer
	Grammars  *grammar.Vocabulary
	// Chat is nil if the template is unusable, and ChatError says why.
	Chat      *chat.Formatter
	ChatError error
}

// Load compiles the model for the devices and starts its engine. It opens the
// devices for this model alone, unless they are open.
func (h *Header) Load(ctx context.Context, d *Devices) (*Model, error) {
	m := &Model{Header: h}
	var textErr, err error
	var loading sync.WaitGroup
	loading.Go(func() { textErr = m.loadText() })
	m.Runner, err = d.compile(ctx, h)
	loading.Wait()
	if err != nil {
		return nil, err
	}
	if err = textErr; err == nil {
		err = m.start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", h.Config.Name, err), m.Runner.Close())
	}
	if trained := h.Graph.TrainedContext; min(h.Config.Context, m.Engine.Context()) > trained {
		d.Events.notef("%s was trained on %d tokens, and a conversation that goes beyond them gets worse answers", h.Config.Name, trained)
	}
	return m, nil
}

// loadText loads the tokenizer and the template.
func (m *Model) loadText() (err error) {
	if m.Tokenizer, err = tokenizer.Load(m.Metadata); err != nil {
		return err
	}
	m.Chat, m.ChatError = chat.New(m.Metadata, m.Tokenizer, m.Config.Template)
	if m.ChatError == nil {
		m.Grammars = m.Chat.Vocabulary()
	} else {
		m.Grammars = grammar.NewVocabulary(m.Tokenizer)
	}
	return nil
}

func (m *Model) start() (err error) {
	o := m.engine
	o.Context, o.Suppress = cmp.Or(o.Context, m.Runner.Plan().Context), sample.Suppressed(m.Metadata)
	m.Engine, err = engine.New(m.Runner, m.Tokenizer, o)
	return err
}

// Close ends the model's requests and frees its memory. The devices stay open.
func (m *Model) Close() error {
	m.Engine.Close()
	return m.Runner.Close()
}
