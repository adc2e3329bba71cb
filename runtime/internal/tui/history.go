package tui

import (
	"fmt"
	"sort"

	"mkbundle/runtime/internal/chat"
)

// maxReserve is the most room, in tokens, that old turns give up for a reply.
const maxReserve = 1024

// A history is the part of a conversation that the model still knows.
type history struct {
	formatter Formatter
	system    string
	turns     []turn
}

type turn struct{ message, reply string }

func (h *history) add(message, reply string) { h.turns = append(h.turns, turn{message, reply}) }

// prompt returns the prompt for a new message, and how many of the oldest turns
// it forgot to leave room for a reply of maxTokens (or any length, if negative).
// The system message always stays, and nothing is forgotten on an error.
func (h *history) prompt(message string, context, maxTokens int) (prompt []int32, dropped int, err error) {
	reserve := min(context/4, maxReserve)
	if maxTokens >= 0 {
		reserve = min(reserve, maxTokens)
	}
	if prompt, err = h.encode(0, message); err != nil || len(prompt) < context-reserve {
		return prompt, 0, err
	}
	// Forgetting a turn voids the cache of all later ones. Going down to half
	// the context makes that rare, instead of a cost of every further turn.
	dropped = sort.Search(len(h.turns), func(first int) bool {
		prompt, err := h.encode(first, message)
		return err == nil && len(prompt) <= context/2
	})
	if prompt, err = h.encode(dropped, message); err != nil {
		return nil, 0, err
	}
	if len(prompt) >= context {
		return nil, 0, fmt.Errorf("the message makes a prompt of %d tokens, and the context holds %d; shorten it or raise -c",
			len(prompt), context)
	}
	h.turns = h.turns[dropped:]
	return prompt, dropped, nil
}

// encode formats the turns from first on, and then the message.
func (h *history) encode(first int, message string) ([]int32, error) {
	var messages []chat.Message
	if h.system != "" {
		messages = append(messages, chat.Message{Role: "system", Content: h.system})
	}
	for _, t := range h.turns[first:] {
		messages = append(messages, chat.Message{Role: "user", Content: t.message}, chat.Message{Role: "assistant", Content: t.reply})
	}
	return h.formatter.Encode(chat.Request{Messages: append(messages, chat.Message{Role: "user", Content: message})})
}
