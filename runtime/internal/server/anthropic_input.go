package server

import (
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// hostedFeatures lists what Anthropic does on its own side.
var hostedFeatures = hints{"mcp_servers": {`[]`}, "container": nil}

// readAnthropicInput reads the conversation of Anthropic's Messages.
func readAnthropicInput(body *object) chat.Request {
	hostedFeatures.check(body)
	request, content := readTemplateSettings(body), &contentReader{}
	content.definitions = readAnthropicTools(body, &request)
	readAnthropicToolChoice(body.child("tool_choice"), &request)
	if system := dropBillingLine(content.read(body, "system")); system != "" {
		request.Messages = []chat.Message{{Role: "system", Content: system}}
	}
	body.require("messages")
	opening := len(request.Messages)
	for o := range body.children("messages", "an array") {
		request.Messages = append(request.Messages, readTurn(o, content)...)
	}
	if len(request.Messages) == opening {
		body.reject("messages", "must have at least one message")
	}
	content.finish(body, request.Messages)
	readContinuation(body, &request)
	return request
}

// readAnthropicTools returns the definitions of the deferred tools. They stay out of the
// template's list, where each one that a client loads would lose the whole cache.
func readAnthropicTools(body *object, request *chat.Request) (definitions map[string]string) {
	var all, listed, deferred []tool
	hostedSearch := false
	for o := range body.children("tools", "an array") {
		if !isFunction(o, "custom") {
			hostedSearch = hostedSearch || strings.HasPrefix(o.optionalText("type"), "tool_search")
			continue
		}
		t, isDeferred := readTool(o, "input_schema"), false
		all = append(all, t)
		if o.boolean("defer_loading", &isDeferred); isDeferred {
			deferred = append(deferred, t)
		} else {
			listed = append(listed, t)
		}
	}
	if hostedSearch || listed == nil { // the model would have no way to find them
		listed, deferred = all, nil
	}
	request.Tools, request.DeferredTools = describeTools(listed), describeTools(deferred)
	definitions = map[string]string{}
	for _, t := range deferred {
		definition, _ := encode(t) // it was JSON before
		definitions[t.Name] = string(definition)
	}
	return definitions
}

// readTurn returns a message for each tool result in a turn, and then one for the rest.
func readTurn(o *object, content *contentReader) (messages []chat.Message) {
	message := chat.Message{Role: o.oneOf("role", "user", "assistant", "system")}
	o.require("content")
	if o.isText("content") {
		o.text("content", &message.Content)
		return []chat.Message{message}
	}
	var texts, thoughts []string
	for b := range o.children("content", "a string or an array of blocks") {
		switch b.requiredText("type") {
		case "thinking":
			thoughts = append(thoughts, b.requiredText("thinking"))
		case "redacted_thinking": // it is sealed for Anthropic's own models, and tells ours nothing
		case "tool_use":
			call := chat.ToolCall{ID: b.requiredText("id"), Name: b.requiredText("name"), Arguments: readArguments(b, "input")}
			message.ToolCalls = append(message.ToolCalls, call)
		case "tool_result":
			messages = append(messages, readToolResult(b, content))
		default:
			texts = append(texts, content.part(b))
		}
	}
	message.Content, message.Reasoning = o.join(texts), strings.Join(thoughts, "\n")
	if messages != nil && len(slices.Concat(texts, thoughts)) == 0 && message.ToolCalls == nil {
		return messages
	}
	return append(messages, message)
}

func readToolResult(b *object, content *contentReader) chat.Message {
	result := chat.Message{Role: "tool", ToolCallID: b.requiredText("tool_use_id"), Content: content.read(b, "content")}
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
