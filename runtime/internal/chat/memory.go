package chat

import (
	"slices"

	"mkbundle/runtime/internal/grammar"
)

// Grammar returns the grammar of the turn's replies, or nil, and roughly the bytes of the tools' schemas that it holds besides.
func (t *Turn) Grammar() (g *grammar.Grammar, toolBytes int) {
	for _, tool := range slices.Concat(t.tools, t.barred) {
		toolBytes += tool.parameters.Size()
	}
	if t.matcher == nil {
		return nil, toolBytes
	}
	return t.matcher.Grammar(), toolBytes
}
