package tui

import (
	"fmt"
	"reflect"
	"slices"
	"sort"

	"mkbundle/runtime/internal/chat"
)

// maxReserve is the most room, in tokens, that old turns give up for a reply.
const maxReserve = 1024

// A conversation is a value: a change to a copy leaves the original as it was.
type conversation struct {
	system string
	turns  []turn
	// forgotten counts the oldest turns that the model no longer sees. They are still saved.
	forgotten int
}

type turn struct{ message, reply chat.Message }

func (c conversation) with(t turn) conversation {
	c.turns = append(slices.Clip(c.turns), t)
	return c
}

func (c conversation) withoutLast() conversation {
	c.turns = c.turns[:len(c.turns)-1]
	c.forgotten = min(c.forgotten, len(c.turns))
	return c
}

// equal compares what a saved chat holds.
func (c conversation) equal(other conversation) bool {
	return reflect.DeepEqual(c.messages(0), other.messages(0))
}

// messages returns the system message, and the turns from first on.
func (c conversation) messages(first int) (messages []chat.Message) {
	if c.system != "" {
		messages = append(messages, chat.Message{Role: "system", Content: c.system})
	}
	for _, t := range c.turns[first:] {
		messages = append(messages, t.message, t.reply)
	}
	return messages
}

// prepare formats a conversation's turns from first on, and then a new message.
func (c *Chat) prepare(past conversation, first int, message chat.Message) (*chat.Turn, error) {
	return c.Formatter.Prepare(chat.Request{Messages: append(past.messages(first), message), Effort: c.Effort})
}

// fit returns the prompt for a new message, and how many of the oldest turns it
// leaves out to make room for the reply. The system message always stays.
func (c *Chat) fit(past conversation, message chat.Message) (next *chat.Turn, forgotten int, err error) {
	context := c.Engine.Context()
	reserve := min(context/4, maxReserve)
	if c.Request.MaxTokens >= 0 {
		reserve = min(reserve, c.Request.MaxTokens)
	}
	if next, err = c.prepare(past, past.forgotten, message); err != nil || len(next.Prompt) < context-reserve {
		return next, past.forgotten, err
	}
	// Forgetting a turn voids the cache of all later ones. Going down to half
	// the context makes that rare, instead of a cost of every further turn.
	forgotten = past.forgotten + sort.Search(len(past.turns)-past.forgotten, func(more int) bool {
		next, err := c.prepare(past, past.forgotten+more, message)
		return err == nil && len(next.Prompt) <= context/2
	})
	if forgotten > past.forgotten {
		next, err = c.prepare(past, forgotten, message)
	}
	if err == nil && len(next.Prompt) >= context {
		err = fmt.Errorf("the message makes a prompt of %d tokens, and the context holds %d; shorten it or raise -c", len(next.Prompt), context)
	}
	return next, forgotten, err
}
