package chat

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// This is how we describe tools, and write calls and results, where the template does not.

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

// fill puts the values in the places of a pattern's %s. The pattern is ours, so it can spell control tokens.
func fill(pattern string, values ...template.Text) template.Text {
	var texts []template.Text
	for _, value := range values {
		before, after, _ := strings.Cut(pattern, "%s")
		texts, pattern = append(texts, template.Trusted(before), value), after
	}
	return template.Join(append(texts, template.Trusted(pattern)), "")
}

// text returns the content, and what we have added to it as a paragraph.
func (m Message) text() template.Text {
	content := template.Untrusted(m.Content)
	switch {
	case m.added.String() == "":
		return content
	case m.Content == "":
		return m.added
	}
	return fill("%s\n\n%s", content, m.added)
}

// describeTools adds the tools, which are valid JSON if there are any, to the system message.
func (f *chatFormat) describeTools(messages []Message, tools json.RawMessage) []Message {
	var compact bytes.Buffer
	if json.Compact(&compact, tools) != nil {
		return messages
	}
	if messages[0].Role != "system" {
		messages = slices.Insert(messages, 0, Message{Role: "system"})
	}
	f.describe(&messages[0], compact.String())
	return messages
}

func instruct(instructions string) func(system *Message, tools string) {
	return func(system *Message, tools string) { system.added = fill(instructions, template.Untrusted(tools)) }
}

func describeInField(system *Message, tools string) {
	system.Extra = json.RawMessage(`{"tools": ` + grammar.Quote(tools) + `}`)
}

// A callWriter writes calls as their model does.
type callWriter struct {
	pattern   string // with a place for all the calls
	separator string
	call      func(ToolCall) template.Text
}

var hermesWriter = callWriter{callOpen + "\n%s\n" + callClose, "\n" + callClose + "\n" + callOpen + "\n", writeNamed}

func listWriter(call func(ToolCall) template.Text, open, end string) callWriter {
	return callWriter{open + "[%s]" + end, ", ", call}
}

func writeNamed(c ToolCall) template.Text {
	return template.Untrusted(`{"name": ` + grammar.Quote(c.Name) + `, "arguments": ` + c.object() + `}`)
}

func (w callWriter) write(calls []ToolCall) template.Text {
	texts := make([]template.Text, len(calls))
	for i, call := range calls {
		texts[i] = w.call(call)
	}
	return fill(w.pattern, template.Join(texts, w.separator))
}

// inContent writes calls into the assistant's text.
func (w callWriter) inContent(messages []Message) []Message {
	for i, m := range messages {
		if len(m.ToolCalls) > 0 {
			messages[i].added, messages[i].ToolCalls = w.write(m.ToolCalls), nil
		}
	}
	return messages
}

// asDialogue is inContent and then resultsAsUser.
func (w callWriter) asDialogue(afterResults string) func([]Message) []Message {
	return func(messages []Message) []Message { return resultsAsUser(w.inContent(messages), afterResults) }
}

// resultsAsUser writes results in a row into one message of the user's, which ends in afterResults unless the user speaks next.
func resultsAsUser(messages []Message, afterResults string) (flat []Message) {
	var results []string
	for i, message := range messages {
		if message.Role != "tool" && len(results) == 0 {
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
		if message.Role == "tool" && afterResults != "" {
			results = append(results, afterResults)
		}
		flat, results = append(flat, Message{Role: "user", Content: strings.Join(results, "\n")}), nil
	}
	return flat
}
