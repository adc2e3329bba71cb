package chat

import (
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// A framing is how a reply sets its reasoning, its content and its calls apart.
type framing interface {
	// open sets where the reply starts. It returns what must come between the prompt
	// and the prefill for that, and the part of the prefill that is content.
	open(t *Turn, prompt template.Text, r Request, reasoningOff bool) (lead, answered string)
	// reply matches all that the model may say. Content is nil where it may be any text.
	reply(t *Turn, c callSet, content *grammar.Expr) (*grammar.Expr, error)
	// reader returns the first state of a parser.
	reader(t *Turn) func(*Parser) bool
	// closing returns the text that ends the reasoning.
	closing(t *Turn) string
	// markers returns those that the parser must see.
	markers(t *Turn) []string
	// fit changes what the templates would refuse in an assistant's message.
	fit(m *Message)
}
