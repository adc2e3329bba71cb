package loader

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
	"mkbundle/runtime/internal/vision"
)

// A Model is ready for requests.
type Model struct {
	*Header
	Text
	Runner *plan.Runner
	Engine *engine.Engine
	// Vision is nil if the model takes text alone.
	Vision *vision.Encoder
}

// Text is what turns a model's text into tokens and back.
type Text struct {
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
	loading.Go(func() { m.Text, textErr = h.LoadText() })
	err = h.use(func() (err error) {
		m.Runner, err = d.compile(ctx, h)
		return err
	})
	loading.Wait()
	if err != nil && m.Runner != nil {
		return nil, errors.Join(err, m.Runner.Close())
	} else if err != nil {
		return nil, err
	}
	if err = textErr; err == nil {
		err = m.start(d)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", h.Config.Name, err), m.Runner.Close())
	}
	if shortage := m.Runner.Plan().Shortage(); shortage != "" {
		d.Events.notef("%s: %s", h.Config.Name, shortage)
	}
	if note := h.draftNote(); note != "" {
		d.Events.notef("%s", note)
	}
	if trained := h.Graph.TrainedContext; min(h.Config.Context, m.Engine.Context()) > trained {
		d.Events.notef("%s was trained on %d tokens, and a conversation that goes beyond them gets worse answers", h.Config.Name, trained)
	} else if h.Config.Context > trained && !h.Graph.Bidirectional && h.Graph.LearnedPositions {
		d.Events.notef("%s knows only %d positions, so no conversation can be longer", h.Config.Name, trained)
	}
	return m, nil
}

// LoadText loads the tokenizer and the template, and no weights.
func (h *Header) LoadText() (t Text, err error) {
	err = mmap.Use(h.weights, func() (err error) {
		t.Tokenizer, err = tokenizer.Load(h.Metadata)
		return err
	})
	if err != nil {
		return t, err
	}
	t.Chat, t.ChatError = chat.New(h.Metadata, t.Tokenizer, h.chatOptions())
	if t.ChatError == nil {
		t.Grammars = t.Chat.Vocabulary()
	} else {
		t.Grammars = grammar.NewVocabulary(t.Tokenizer)
	}
	return t, nil
}

func (m *Model) start(d *Devices) (err error) {
	if err := m.startVision(d); err != nil {
		return err
	}
	if m.Vision != nil && m.Chat != nil {
		m.Chat = m.Chat.WithVision(m.Vision)
	}
	o := m.engine
	o.Context, o.Suppress = m.Context(m.Runner.Plan()), sample.Suppressed(m.Metadata)
	runner := watchedRunner{m.Runner, m.Header}
	if draft := m.Graph.Draft; draft != nil {
		o.Drafter = &engine.Drafter{Draft: *draft, RunPass: runner.RunPass}
	}
	m.Engine, err = engine.New(runner, m.Tokenizer, o)
	return err
}

// Close ends the model's requests and frees its memory. The devices stay open.
func (m *Model) Close() error {
	m.Engine.Close()
	if m.Vision != nil {
		return errors.Join(m.Vision.Close(), m.Runner.Close())
	}
	return m.Runner.Close()
}
