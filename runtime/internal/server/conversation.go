package server

import (
	"encoding/json"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// What the chat dialects have in common.

// converse runs a job on a conversation that was read from body.
func (m *Model) converse(j *job, body *object, conversation chat.Request, d dialect, out *response) error {
	textOnly.check(body)
	rawOnly.check(body)
	j.pingInterval = readPingInterval(body)
	var err error
	if j.turn, err = m.prepare(body, conversation); err != nil {
		return err
	}
	j.prompts = [][]int32{j.turn.Prompt}
	return m.run(j, d, out)
}

// readTemplateSettings reads what every chat dialect takes beside its messages and tools.
func readTemplateSettings(body *object) chat.Request {
	request := chat.Request{Variables: body.verbatim("chat_template_kwargs"), Format: readFormat(body)}
	reasoning := body.child("reasoning")
	refusals{"enabled": {`true`}, "exclude": {`false`}}.check(reasoning)
	reasoning.text("effort", &request.Effort)
	body.text("reasoning_effort", &request.Effort)
	readBudget(reasoning, "max_tokens", &request)
	readBudget(body, "thinking_budget_tokens", &request)
	readBudget(body, "reasoning_budget_tokens", &request)
	if name := body.optionalText("reasoning_format"); name != "" {
		var err error
		if request.ReasoningFormat, err = chat.ParseReasoningFormat(name); err != nil {
			body.reject("reasoning_format", "is %.40q; %v", name, err)
		}
	}
	if parallel := true; body.boolean("parallel_tool_calls", &parallel) {
		request.SingleCall = !parallel
	}
	return request
}

// readBudget reads the most tokens that reasoning may take: -1 is any number, and 0 none.
func readBudget(o *object, name string, request *chat.Request) {
	budget := -1
	if o.integer(name, &budget, -1); budget == 0 {
		request.Effort = chat.EffortOff
	} else if budget > 0 {
		request.ReasoningBudget = budget
	}
}

// readContinuation decides where the reply begins. As in llama.cpp and Anthropic's
// API, a final message of the assistant's is its start.
func readContinuation(body *object, request *chat.Request) {
	last := len(request.Messages) - 1
	if last < 0 {
		body.reject("messages", "must have at least one message")
		return
	}
	final := request.Messages[last]
	continuable := final.Role == "assistant" && len(final.ToolCalls) == 0
	continued, addPrompt := continuable, true
	if body.boolean("add_generation_prompt", &addPrompt) {
		continued = false
	}
	body.boolean("continue_final_message", &continued)
	switch {
	case !continued:
		request.NoGenerationPrompt = !addPrompt
	case last == 0 || !continuable:
		body.reject("messages", "can only be continued from an assistant's text that follows another message")
	case final.Reasoning != "":
		body.reject("messages", "cannot be continued from a message with reasoning; leave that out, or set 'add_generation_prompt'")
	default:
		request.Messages, request.Prefill = request.Messages[:last], final.Content
	}
}

// readContent reads a string, or joins the text parts of an array by newlines, as llama.cpp does.
func readContent(o *object, name string, partTypes ...string) string {
	if o.isText(name) {
		return o.optionalText(name)
	}
	var texts []string
	for part := range o.children(name, "a string or an array of parts") {
		part.oneOf("type", partTypes...)
		texts = append(texts, part.requiredText("text"))
	}
	return strings.Join(texts, "\n")
}

// readArguments returns a call's arguments as JSON text, which is how OpenAI sends them.
func readArguments(call *object, name string) string {
	var arguments string
	if call.isText(name) {
		call.text(name, &arguments)
	} else {
		arguments = string(call.verbatim(name))
	}
	if strings.TrimSpace(arguments) == "" {
		return "{}"
	}
	return arguments
}

// A tool is a function in OpenAI's shape, for which templates are written.
type tool struct {
	Name        string          `json:"name"`
	Description *string         `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Strict      *bool           `json:"strict,omitempty"`
}

func readTool(o *object, schemaField string) tool {
	t := tool{Name: o.requiredText("name"), Parameters: o.verbatim(schemaField)}
	o.read("description", &t.Description, "a string")
	o.read("strict", &t.Strict, "true or false")
	return t
}

func describeTools(tools []tool) json.RawMessage {
	if len(tools) == 0 {
		return nil
	}
	type wrapped struct {
		Type     string `json:"type"`
		Function tool   `json:"function"`
	}
	list := make([]wrapped, len(tools))
	for i, t := range tools {
		list[i] = wrapped{"function", t}
	}
	data, _ := json.Marshal(list) // every part of it was JSON before
	return data
}

// readToolChoice reads OpenAI's word, or the object in which name finds a function.
func readToolChoice(body *object, name func(choice *object) string) chat.ToolChoice {
	if body.has("tool_choice") && !body.isText("tool_choice") {
		choice := body.child("tool_choice")
		choice.oneOf("type", "function")
		return chat.ToolChoice{Mode: chat.ToolsRequired, Name: name(choice)}
	}
	modes := map[string]chat.ToolMode{"none": chat.ToolsNone, "required": chat.ToolsRequired}
	return chat.ToolChoice{Mode: modes[body.oneOf("tool_choice", "auto", "none", "required", "")]}
}
