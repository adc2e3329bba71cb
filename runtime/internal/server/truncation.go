package server

import (
	"fmt"
	"slices"
	"strings"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/tokenizer"
)

// A truncation is how a client wants the texts that it embeds or ranks to be cut.
type truncation struct {
	limit     int // of tokens, special ones included; zero cuts nothing
	fromStart bool
}

// readTruncation takes the spellings of Ollama and Text Embeddings Inference (a
// boolean), Cohere (the end to cut), Voyage and vLLM (a length).
func (m *Model) readTruncation(body *object, byDefault bool) truncation {
	var t truncation
	wanted := byDefault
	if body.isText("truncate") {
		end := body.oneOf("truncate", "NONE", "START", "END")
		wanted, t.fromStart = end != "NONE", end == "START"
	} else {
		body.boolean("truncate", &wanted)
	}
	body.boolean("truncation", &wanted)
	t.fromStart = t.fromStart || strings.EqualFold(body.optionalText("truncation_direction"), "left")

	length := 0
	body.integer("truncate_prompt_tokens", &length, -1)
	switch {
	case length > 0:
		t.limit = min(length, m.Engine.Context())
	case length < 0 || wanted:
		t.limit = m.Engine.Context()
	}
	return t
}

// keep returns at most count of the tokens.
func (t truncation) keep(tokens []int32, count int) []int32 {
	count = min(max(count, 0), len(tokens))
	if t.fromStart {
		return tokens[len(tokens)-count:]
	}
	return tokens[:count]
}

// cutText keeps the special tokens around a text, since pooling reads them.
func (t truncation) cutText(vocabulary *tokenizer.Tokenizer, tokens []int32) []int32 {
	if t.limit == 0 || len(tokens) <= t.limit {
		return tokens
	}
	opening, text, closing := splitSpecials(vocabulary, tokens)
	return slices.Concat(opening, t.keep(text, t.limit-len(opening)-len(closing)), closing)
}

// cutPair cuts a document to documentLimit tokens, and then the longer of it and
// its query until they fit, as transformers' "longest_first" does.
func (t truncation) cutPair(p tokenizer.Pair, documentLimit int) tokenizer.Pair {
	p.Document = t.keep(p.Document, documentLimit)
	if t.limit > 0 {
		room := t.limit - len(p.Opening) - len(p.Separator) - len(p.Closing)
		p.Query = t.keep(p.Query, max(room/2, room-len(p.Document)))
		p.Document = t.keep(p.Document, room-len(p.Query))
	}
	return p
}

// splitSpecials parts a text's tokens from the BOS and EOS that the model puts around them.
func splitSpecials(vocabulary *tokenizer.Tokenizer, tokens []int32) (opening, text, closing []int32) {
	if vocabulary.AddsBOS() && len(tokens) > 0 && tokens[0] == vocabulary.BOS() {
		opening, tokens = tokens[:1], tokens[1:]
	}
	if last := len(tokens) - 1; last >= 0 && tokens[last] == vocabulary.EOS() {
		return opening, tokens[:last], tokens[last:]
	}
	return opening, tokens, nil
}

// checkLength refuses a text that is longer than the context, by the name that the request has for it.
func (m *Model) checkLength(name, counting string, tokens []int32) error {
	context := m.Engine.Context()
	if len(tokens) <= context {
		return nil
	}
	e := describe(&engine.ContextError{Tokens: len(tokens), Context: context})
	e.Message = fmt.Sprintf("'%s' has %d tokens%s, which exceeds the available context size of %d; split it, or set 'truncate' to true",
		name, len(tokens), counting, context)
	e.Param = name
	return e
}
