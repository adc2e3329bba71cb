package chat

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"mkbundle/runtime/internal/grammar"
)

// A manual is how we describe tools and write calls where the template does not.
type manual struct {
	instructions string // with a place for the tools; without any, the system message has a field for them
	open, close  string
	list         bool
	afterResults string // unless the user speaks next
}

const genericInstructions = `You can call these tools:
<tools>%s</tools>

To call one, write its name and arguments as JSON between tags, once for each call:
<tool_call>
{"name": "tool_name", "arguments": {"parameter": "value"}}
</tool_call>
Results come back between <tool_response> tags. If you need no tool, just answer.`

// smolLM2Instructions keeps to the layout that the model was trained on.
const smolLM2Instructions = `You are an expert in composing functions. Make one or more function calls if the question needs them.
If none of the functions can be used, or you have their results, answer the question yourself.

You have access to the following tools:
<tools>%s</tools>

Calls MUST have the following format, and NO other text:
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>`

// Without smolLM2AfterResults, the model repeats its calls.
const smolLM2AfterResults = "Tell me what these results say, in a sentence."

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
	if t.refusesSystem || !t.showsSystem && d.manual != nil && offersTools {
		messages = foldSystem(messages)
	}
	r.Messages = messages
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

// flatten writes calls into the assistant's text, and their results into one message of the user's.
func (m *manual) flatten(messages []Message) (flat []Message) {
	var results []string
	for i, message := range messages {
		if message.Role != "tool" && len(results) == 0 {
			message.Content, message.ToolCalls = paragraphs(message.Content, m.write(message.ToolCalls)), nil
			flat = append(flat, message)
			continue
		}
		if message.Role == "tool" {
			message.Content = "<tool_response>\n" + message.Content + "\n</tool_response>"
		}
		results = append(results, message.Content)
		// The user's next words join them, since many templates demand that roles alternate.
		if message.Role == "tool" && i+1 < len(messages) && (messages[i+1].Role == "tool" || messages[i+1].Role == "user") {
			continue
		}
		if message.Role == "tool" && m.afterResults != "" {
			results = append(results, m.afterResults)
		}
		flat, results = append(flat, Message{Role: "user", Content: strings.Join(results, "\n")}), nil
	}
	return flat
}

func (m *manual) write(calls []ToolCall) string {
	if len(calls) == 0 {
		return ""
	}
	objects := make([]string, len(calls))
	for i, call := range calls {
		objects[i] = fmt.Sprintf(`{"name": %s, "arguments": %s}`, grammar.Quote(call.Name), call.object())
	}
	if m.list {
		return m.open + "[" + strings.Join(objects, ", ") + "]" + m.close
	}
	return m.open + "\n" + strings.Join(objects, "\n"+m.close+"\n"+m.open+"\n") + "\n" + m.close
}

// describe adds the tools, which are valid JSON if there are any, to the system message.
func (m *manual) describe(messages []Message, tools json.RawMessage) []Message {
	var compact bytes.Buffer
	if len(messages) == 0 || json.Compact(&compact, tools) != nil {
		return messages
	}
	if messages[0].Role != "system" {
		messages = slices.Insert(messages, 0, Message{Role: "system"})
	}
	if system := &messages[0]; m.instructions == "" {
		system.Extra = json.RawMessage(`{"tools": ` + grammar.Quote(compact.String()) + `}`)
	} else {
		system.Content = paragraphs(system.Content, fmt.Sprintf(m.instructions, &compact))
	}
	return messages
}
