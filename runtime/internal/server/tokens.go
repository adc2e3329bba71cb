package server

import (
	"strings"
	"unicode/utf8"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/tokenizer"
)

// maxPieces bounds an answer that takes many times the memory of its text.
const maxPieces = 1 << 20

func tokenize(m *Model, body *object, out *response) error {
	options, withPieces := tokenizer.Options{ParseSpecial: true}, false
	body.boolean("add_special", &options.AddSpecial)
	body.boolean("parse_special", &options.ParseSpecial)
	body.boolean("with_pieces", &withPieces)
	tokens := m.tokensOf(body, "content", options)
	if body.err != nil {
		return body.err
	}
	if err := out.account.hold(cap(tokens) * promptTokenBytes); err != nil {
		return err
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
	const pieceBytes = 40
	if err := out.account.hold(len(tokens) * pieceBytes); err != nil {
		return err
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
	var tokens []int32
	if body.hasIDs("tokens") {
		tokens = m.tokensOf(body, "tokens", tokenizer.Options{})
	}
	if body.err != nil {
		return body.err
	}
	if err := out.account.hold(m.spelledBytes(tokens) * encodedCopies); err != nil {
		return err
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
	conversation := m.withinLock(body, readChat(body))
	formatter, err := m.formatter(body)
	if err != nil {
		return err
	}
	for i, message := range conversation.Messages {
		if message.Role == "developer" { // as in a chat, and in llama.cpp
			conversation.Messages[i].Role = "system"
		}
	}
	prompt, err := formatter.Render(conversation.WithSystem(m.System))
	if err != nil {
		return invalid("%v", err)
	}
	if err := out.account.hold(len(prompt)); err != nil {
		return err
	}
	return out.send(fields{"prompt": prompt})
}
