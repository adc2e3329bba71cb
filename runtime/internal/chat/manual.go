package chat

import (
	"bytes"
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
	if json.Compact(&compact, tools) != nil {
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
