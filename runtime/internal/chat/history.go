package chat

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// adapt rewrites a conversation in OpenAI's form so that the template shows all of it.
func (f *Formatter) adapt(r Request, offersTools bool) Request {
	t := f.traits()
	d, messages := t.dialect, gatherSystem(r.Messages, t.showsLate)
	if !offersTools {
		r.Tools = nil
	}
	messages = linkCalls(messages, d)
	switch {
	case d.manual != nil:
		messages = d.manual.describe(d.manual.flatten(messages), r.Tools)
		r.Tools = nil
	case f.toolTemplate != nil && !offersTools:
		messages = generic.manual.flatten(messages)
	case d.single:
		messages = separateCalls(messages)
	}
	lost := t.losesSystem && len(messages) > 0 && messages[len(messages)-1].Role == "tool"
	if t.refusesSystem || lost || !t.showsSystem && d.manual != nil && offersTools {
		messages = foldSystem(messages)
	}
	if t.alternates {
		messages = alternate(messages)
	}
	r.Messages, r.wholeTools = messages, t.needsWholeTools
	return r
}

func paragraphs(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}

// gatherSystem returns a copy with one system message at the start, and later ones only if they may stay.
func gatherSystem(messages []Message, keepLate bool) []Message {
	var system, rest []Message
	for _, m := range messages {
		if m.Role == "developer" {
			m.Role = "system"
		}
		if m.Role == "system" && (len(rest) == 0 || !keepLate) {
			system = append(system, m)
		} else {
			rest = append(rest, m)
		}
	}
	if len(system) < 2 {
		return append(system, rest...)
	}
	texts := make([]string, len(system))
	for i, m := range system {
		texts[i] = m.Content
	}
	system[0].Content = strings.Join(texts, "\n\n")
	return append(system[:1], rest...)
}

// foldSystem makes the system message the start of the user's first.
func foldSystem(messages []Message) []Message {
	if len(messages) == 0 || messages[0].Role != "system" {
		return messages
	}
	if len(messages) == 1 || messages[1].Role != "user" {
		messages[0].Role = "user"
		return messages
	}
	messages[1].Content = paragraphs(messages[0].Content, messages[1].Content)
	return messages[1:]
}

// alternate joins texts of one role that come in a row, and fills a turn that is missing.
func alternate(messages []Message) (turns []Message) {
	previous := "system"
	for i := 0; i < len(messages); {
		m := messages[i]
		texts := []string{m.Content}
		for i++; i < len(messages) && messages[i].Role == m.Role && m.Role != "tool" && len(m.ToolCalls) == 0; i++ {
			m, texts = messages[i], append(texts, messages[i].Content)
		}
		m.Content = strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
		switch {
		case m.Role == "assistant" && previous == "system":
			turns = append(turns, Message{Role: "user"})
		case m.Role == "user" && previous == "tool":
			turns = append(turns, Message{Role: "assistant", Content: "Understood."}) // Mistral's templates refuse an empty one
		}
		if turns = append(turns, m); m.Role != "system" {
			previous = m.Role
		}
	}
	return turns
}

// linkCalls gives results the names of their calls, and both the ids that the template takes.
func linkCalls(messages []Message, d *dialect) []Message {
	shorten := func(id string) string {
		if !d.shortIDs || len(id) == len(probeID) {
			return id
		}
		sum := sha256.Sum256([]byte(id))
		return hex.EncodeToString(sum[:])[:len(probeID)]
	}
	names := map[string]string{}
	for i := range messages {
		m := &messages[i]
		m.ToolCalls = slices.Clone(m.ToolCalls)
		for j, call := range m.ToolCalls {
			names[call.ID], m.ToolCalls[j].ID = call.Name, shorten(call.ID)
		}
		if m.Role == "tool" {
			if m.Name == "" {
				m.Name = names[m.ToolCallID]
			}
			m.ToolCallID = shorten(m.ToolCallID)
		}
		// Harmony's template has one place for what comes before a call.
		if d == harmony && len(m.ToolCalls) > 0 {
			m.Content, m.Reasoning = "", paragraphs(m.Reasoning, m.Content)
		}
	}
	return messages
}

// separateCalls gives each call a message of its own, followed by its result.
func separateCalls(messages []Message) (separate []Message) {
	for i := 0; i < len(messages); {
		m := messages[i]
		if i++; len(m.ToolCalls) < 2 {
			separate = append(separate, m)
			continue
		}
		first, results := i, map[string][]Message{}
		for ; i < len(messages) && messages[i].Role == "tool"; i++ {
			results[messages[i].ToolCallID] = append(results[messages[i].ToolCallID], messages[i])
		}
		for _, call := range m.ToolCalls {
			m.ToolCalls = []ToolCall{call}
			separate = append(append(separate, m), results[call.ID]...)
			delete(results, call.ID)
			m.Content, m.Reasoning = "", ""
		}
		for _, result := range messages[first:i] {
			if results[result.ToolCallID] != nil {
				separate = append(separate, result)
			}
		}
	}
	return separate
}
