package server

import (
	"cmp"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// hostedFeatures lists what Anthropic does on its own side.
var hostedFeatures = refusals{
	"mcp_servers": {`[]`}, "container": nil,
	"context_management": {`{"edits":[]}`, `{}`, `{"edits":[{"keep":"all","type":"clear_thinking_20251015"}]}`},
}

// readAnthropicInput reads the conversation of Anthropic's Messages.
func readAnthropicInput(body *object) chat.Request {
	hostedFeatures.check(body)
	request := readTemplateSettings(body)
	if system := readContent(body, "system", "text"); system != "" {
		request.Messages = []chat.Message{{Role: "system", Content: system}}
	}
	body.require("messages")
	opening := len(request.Messages)
	for o := range body.children("messages", "an array") {
		request.Messages = append(request.Messages, readTurn(o)...)
	}
	if len(request.Messages) == opening {
		body.reject("messages", "must have at least one message")
	}
	var tools []tool
	for o := range body.children("tools", "an array") {
		o.oneOf("type", "custom", "")
		tools = append(tools, readTool(o, "input_schema"))
	}
	request.Tools = describeTools(tools)
	readAnthropicToolChoice(body.child("tool_choice"), &request)
	readThinking(body, &request)
	readContinuation(body, &request)
	return request
}

// readTurn returns a message for each tool result in a turn, and then one for the rest.
func readTurn(o *object) (messages []chat.Message) {
	message := chat.Message{Role: o.oneOf("role", "user", "assistant", "system")}
	o.require("content")
	if o.isText("content") {
		o.text("content", &message.Content)
		return []chat.Message{message}
	}
	var texts, thoughts []string
	for b := range o.children("content", "a string or an array of blocks") {
		// Redacted thinking is sealed for Anthropic's own models, so it tells ours nothing.
		switch b.oneOf("type", "text", "thinking", "redacted_thinking", "tool_use", "tool_result") {
		case "text":
			texts = append(texts, b.requiredText("text"))
		case "thinking":
			thoughts = append(thoughts, b.requiredText("thinking"))
		case "tool_use":
			call := chat.ToolCall{ID: b.requiredText("id"), Name: b.requiredText("name"), Arguments: readArguments(b, "input")}
			message.ToolCalls = append(message.ToolCalls, call)
		case "tool_result":
			messages = append(messages, readToolResult(b))
		}
	}
	message.Content, message.Reasoning = strings.Join(texts, "\n"), strings.Join(thoughts, "\n")
	if messages != nil && texts == nil && thoughts == nil && message.ToolCalls == nil {
		return messages
	}
	return append(messages, message)
}

func readToolResult(b *object) chat.Message {
	result := chat.Message{Role: "tool", ToolCallID: b.requiredText("tool_use_id"), Content: readContent(b, "content", "text")}
	if failed := false; b.boolean("is_error", &failed) && failed {
		result.Content = "Error: " + result.Content // templates have no other place for it
	}
	return result
}

func readAnthropicToolChoice(choice *object, request *chat.Request) {
	choice.boolean("disable_parallel_tool_use", &request.SingleCall)
	switch choice.oneOf("type", "auto", "any", "tool", "none", "") {
	case "any":
		request.ToolChoice.Mode = chat.ToolsRequired
	case "tool":
		request.ToolChoice = chat.ToolChoice{Mode: chat.ToolsRequired, Name: choice.requiredText("name")}
	case "none":
		request.ToolChoice.Mode = chat.ToolsNone
	}
}

func readThinking(body *object, request *chat.Request) {
	body.child("output_config").text("effort", &request.Effort)
	thinking := body.child("thinking")
	switch thinking.oneOf("type", "enabled", "adaptive", "disabled", "") {
	case "enabled", "adaptive":
		request.Effort = cmp.Or(request.Effort, chat.EffortOn)
		readBudget(thinking, "budget_tokens", request)
	case "disabled":
		request.Effort = chat.EffortOff
	}
}
