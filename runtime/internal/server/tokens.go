package server

import (
	"slices"
	"strings"
	"unicode/utf8"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/tokenizer"
)

// maxPieces bounds an answer that takes over a hundred bytes of memory for each token.
const maxPieces = 1 << 20

func tokenize(m *Model, body *object, out *response) error {
	options, withPieces := tokenizer.Options{ParseSpecial: true}, false
	body.boolean("add_special", &options.AddSpecial)
	body.boolean("parse_special", &options.ParseSpecial)
	body.boolean("with_pieces", &withPieces)
	tokens := m.tokensOf(body, "content", body.value("content"), options)
	if body.err != nil {
		return body.err
	}
	if !withPieces {
		return out.send(fields{"tokens": tokens})
	}
	if len(tokens) > maxPieces {
		return invalid("'with_pieces' is limited to %d tokens, and the text has %d; send it in parts", maxPieces, len(tokens))
	}
	type described struct {
		ID    int32 `json:"id"`
		Piece any   `json:"piece"`
	}
	pieces := make([]described, len(tokens))
	for i, token := range tokens {
		piece := m.Tokenizer.Spelling(token)
		if pieces[i] = (described{token, piece}); !utf8.ValidString(piece) {
			pieces[i].Piece = byteArray(piece)
		}
	}
	return out.send(fields{"tokens": pieces})
}

func detokenize(m *Model, body *object, out *response) error {
	var ids []int32
	body.read("tokens", &ids, "an array of token ids")
	tokens := m.tokensOf(body, "tokens", body.value("tokens"), tokenizer.Options{})
	if body.err != nil {
		return body.err
	}
	return out.send(fields{"content": m.spell(tokens)})
}

// spell keeps the space that SentencePiece puts first, as llama.cpp does, so
// that clients can join the text of tokens that they send a few at a time.
func (m *Model) spell(tokens []int32) string {
	var text strings.Builder
	for _, token := range tokens {
		text.WriteString(m.Tokenizer.Spelling(token))
	}
	return text.String()
}

// tokensOf reads a field's value that is text, or an array that mixes text and
// token ids. BOS is added only if text comes first.
func (m *Model) tokensOf(body *object, name string, value any, options tokenizer.Options) []int32 {
	var parts []any
	switch value := value.(type) {
	case nil:
	case string:
		parts = []any{value}
	case []any:
		parts = value
	default:
		body.reject(name, "must be a string, or an array of strings and token ids")
	}
	tokens := []int32{}
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			tokens = append(tokens, m.Tokenizer.Encode(part, options)...)
		case float64:
			if part < 0 || part >= float64(m.Tokenizer.Size()) || part != float64(int32(part)) {
				body.reject(name, "has token %v, but the model's tokens are 0 to %d", part, m.Tokenizer.Size()-1)
				return nil
			}
			tokens = append(tokens, int32(part))
		default:
			body.reject(name, "may hold only strings and token ids")
			return nil
		}
		options.AddSpecial = false
	}
	return tokens
}

// promptsOf reads a field that is one prompt, as tokensOf takes it, or a list of them.
func (m *Model) promptsOf(body *object, name string, limit int) [][]int32 {
	body.require(name)
	value := body.value(name)
	list, _ := value.([]any)
	if len(list) == 0 || slices.ContainsFunc(list, func(part any) bool { _, isID := part.(float64); return isID }) {
		list = []any{value}
	}
	if len(list) > limit {
		body.reject(name, "lists %d texts; the limit is %d", len(list), limit)
		return nil
	}
	prompts := make([][]int32, len(list))
	for i, prompt := range list {
		prompts[i] = m.tokensOf(body, name, prompt, tokenizer.Options{AddSpecial: true, ParseSpecial: true})
	}
	return prompts
}

// A conversationReader reads what a dialect gives a chat template.
type conversationReader func(body *object) chat.Request

// countTokens answers with the length of a conversation's prompt.
func countTokens(read conversationReader) answerFunc {
	return func(m *Model, body *object, out *response) error {
		turn, err := m.prepare(body, read(body))
		if err != nil {
			return err
		}
		return out.send(fields{"object": "response.input_tokens", "input_tokens": len(turn.Prompt)})
	}
}

func applyTemplate(m *Model, body *object, out *response) error {
	conversation := readChat(body)
	formatter, err := m.formatter(body)
	if err != nil {
		return err
	}
	for i, message := range conversation.Messages {
		if message.Role == "developer" { // as in a chat, and in llama.cpp
			conversation.Messages[i].Role = "system"
		}
	}
	prompt, err := formatter.Render(m.withSystem(conversation))
	if err != nil {
		return invalid("%v", err)
	}
	return out.send(fields{"prompt": prompt})
}
