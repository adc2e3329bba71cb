package chat

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"
)

// adapt rewrites a conversation in OpenAI's form so that the template shows all of it.
// As far as it can, it changes a message only by what comes before it, so that the
// prompt of a conversation that grows keeps its prefix.
func (f *Formatter) adapt(r Request, offersTools bool) Request {
	if len(r.Messages) == 0 {
		return r
	}
	t := f.traits()
	format, messages := t.format, placeSystem(pairResults(r.Messages), t.showsLate)
	if !offersTools {
		r.Tools = nil
	}
	for i := range messages {
		t.fitMessage(&messages[i])
	}
	switch {
	case format.rewrite != nil:
		messages = format.rewrite(messages)
	case f.toolTemplate != nil && !offersTools:
		messages = generic.rewrite(messages)
	case format.single:
		messages = separateCalls(messages)
	}
	if t.hidesResults {
		messages = resultsAsUser(messages, "")
	}
	if format.describe != nil {
		messages, r.Tools = format.describeTools(messages, r.Tools), nil
	}
	lost := t.losesSystem && messages[len(messages)-1].Role != "user"
	if t.refusesSystem || lost || !t.showsSystem && format.describe != nil && offersTools {
		messages = foldSystem(messages)
	}
	if t.needsUser && (offersTools || !slices.ContainsFunc(messages, func(m Message) bool { return m.Role == "user" })) {
		messages = openWithUser(messages)
	}
	if t.alternates {
		messages = alternate(messages)
	}
	for i, m := range messages {
		if t.needsThoughts && m.Role == "assistant" && m.Reasoning == "" && m.Extra == nil {
			messages[i].Extra = noThoughts
		}
	}
	r.Messages, r.toolForm = messages, t.toolForm
	return r
}

func paragraphs(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}

// placeSystem joins the system messages at the start. A later one stays where it is, if
// need be as a part of the user's message or the result before it: as a message of the
// user's own, it would make templates drop the reasoning of the calls under way.
func placeSystem(messages []Message, showsLate bool) (placed []Message) {
	for i := 0; i < len(messages); {
		m := messages[i]
		if i++; !m.isSystem() {
			placed = append(placed, m)
			continue
		}
		texts := []string{m.Content}
		for ; i < len(messages) && messages[i].isSystem() && (len(placed) == 0 || !showsLate); i++ {
			texts = append(texts, messages[i].Content)
		}
		m.Role, m.Content = "system", strings.Join(texts, "\n\n")
		switch last := len(placed) - 1; {
		case last < 0 || showsLate:
			placed = append(placed, m)
		case placed[last].Role == "assistant":
			placed = append(placed, Message{Role: "user", Content: m.Content})
		default:
			placed[last].Content = paragraphs(placed[last].Content, m.Content)
		}
	}
	return placed
}

// openWithUser puts an empty message of the user's first, after the system's, if there is none.
func openWithUser(messages []Message) []Message {
	first := 0
	if messages[0].Role == "system" {
		first++
	}
	if first < len(messages) && messages[first].Role == "user" {
		return messages
	}
	return slices.Insert(messages, first, Message{Role: "user"})
}

// foldSystem makes the system message the start of the user's first.
func foldSystem(messages []Message) []Message {
	if messages[0].Role != "system" {
		return messages
	}
	system := messages[0].text().String()
	if len(messages) == 1 || messages[1].Role != "user" {
		messages[0] = Message{Role: "user", Content: system}
		return messages
	}
	messages[1].Content = paragraphs(system, messages[1].Content)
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

// fitMessage changes what the template would refuse in a single message.
func (t *traits) fitMessage(m *Message) {
	if t.format.shortIDs && m.Role == "tool" {
		m.ToolCallID = shortID(m.ToolCallID)
	}
	if m.Role != "assistant" {
		return
	}
	for i := 0; t.format.shortIDs && i < len(m.ToolCalls); i++ {
		m.ToolCalls[i].ID = shortID(m.ToolCalls[i].ID)
	}
	if t.refusesEmpty && m.Content == "" && len(m.ToolCalls) == 0 {
		m.Content = "[no reply]"
	}
	t.framing.fit(m)
}

func shortID(id string) string {
	if len(id) == len(probeID) && utf8.RuneCountInString(id) == len(id) {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:])[:len(probeID)]
}

// separateCalls gives each call a message of its own, followed by its result. They are paired.
func separateCalls(messages []Message) (separate []Message) {
	for i := 0; i < len(messages); i += 1 + len(messages[i].ToolCalls) {
		m := messages[i]
		if len(m.ToolCalls) == 0 {
			separate = append(separate, m)
		}
		for j, call := range messages[i].ToolCalls {
			m.ToolCalls = []ToolCall{call}
			separate = append(separate, m, messages[i+1+j])
			m.Content, m.Reasoning = "", ""
		}
	}
	return separate
}
