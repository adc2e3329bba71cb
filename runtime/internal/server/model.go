package server

import (
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/tokenizer"
)

// A Model is a loaded model, as a request has it.
type Model struct {
	Name    string
	Backend string // what it runs on
	Version string // of the runtime

	Engine    *engine.Engine
	Tokenizer *tokenizer.Tokenizer
	Grammars  *grammar.Vocabulary
	// Chat is nil if the model's template is unusable, and ChatError says why.
	Chat      *chat.Formatter
	ChatError error
	// System opens a conversation that brings no system message, or with LockSystem, every one.
	System     string
	LockSystem bool
	// Defaults holds the settings that a request leaves out, and Format
	// constrains a raw completion that brings no constraint of its own.
	Defaults engine.Request
	Format   grammar.Source
}

func newModel(m *loader.Model, version string) *Model {
	return &Model{
		Name: m.Config.Name, Backend: m.Runner.Plan().Backend(), Version: version,
		Engine: m.Engine, Tokenizer: m.Tokenizer, Grammars: m.Grammars, Chat: m.Chat, ChatError: m.ChatError,
		System: m.Config.System, LockSystem: m.Config.LockSystem, Defaults: m.Defaults, Format: m.Config.Template.Format,
	}
}

func (m *Model) fingerprint() string { return "mkbundle-" + m.Version }

// formatter returns the model's chat template, once the body has been read without a mistake.
func (m *Model) formatter(body *object) (*chat.Formatter, error) {
	if body.err != nil {
		return nil, body.err
	}
	if m.Chat == nil {
		return nil, invalid("this model cannot chat: %v; use /completion, or give it a template with --chat-template", m.ChatError)
	}
	return m.Chat, nil
}

// prepare turns the conversation that was read from a body into a prompt.
func (m *Model) prepare(body *object, conversation chat.Request) (*chat.Turn, error) {
	conversation = m.withinLock(body, conversation)
	formatter, err := m.formatter(body)
	if err != nil {
		return nil, err
	}
	turn, err := formatter.Prepare(conversation.WithSystem(m.System))
	if err != nil {
		return nil, invalid("%v", err)
	}
	return turn, nil
}
