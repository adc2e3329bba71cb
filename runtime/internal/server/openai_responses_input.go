package server

import (
	"cmp"
	"slices"

	"mkbundle/runtime/internal/chat"
)

// storedState lists what only a server that keeps responses could honour.
var storedState = refusals{
	"previous_response_id": {`""`}, "conversation": nil, "prompt": nil, "background": {`false`}, "context_management": {`[]`},
}

// readResponsesInput reads the conversation of OpenAI's Responses.
func readResponsesInput(body *object) chat.Request {
	storedState.check(body)
	refusals{"verbosity": {`"medium"`}}.check(body.child("text"))
	if slices.Contains(readTexts(body, "include"), "message.output_text.logprobs") {
		body.reject("include", "asks for log-probabilities, which only /v1/chat/completions gives")
	}

	request := readTemplateSettings(body)
	if instructions := body.optionalText("instructions"); instructions != "" {
		request.Messages = []chat.Message{{Role: "system", Content: instructions}}
	}
	body.require("input")
	if body.isText("input") {
		request.Messages = append(request.Messages, chat.Message{Role: "user", Content: body.optionalText("input")})
	} else {
		for item := range body.children("input", "a string or an array of items") {
			request.Messages = addItem(request.Messages, readItem(item))
		}
	}
	if len(request.Messages) == 0 {
		body.reject("input", "must have at least one item")
	}
	var tools []tool
	for o := range body.children("tools", "an array") {
		o.oneOf("type", "function")
		tools = append(tools, readTool(o, "parameters"))
	}
	request.Tools = describeTools(tools)
	request.ToolChoice = readToolChoice(body, func(choice *object) string { return choice.requiredText("name") })
	return request
}

func readItem(item *object) chat.Message {
	switch item.oneOf("type", "message", "reasoning", "function_call", "function_call_output", "") {
	case "reasoning":
		reasoning := cmp.Or(readContent(item, "content", "reasoning_text"), readContent(item, "summary", "summary_text"))
		return chat.Message{Role: "assistant", Reasoning: reasoning}
	case "function_call":
		call := chat.ToolCall{ID: item.requiredText("call_id"), Name: item.requiredText("name"), Arguments: readArguments(item, "arguments")}
		return chat.Message{Role: "assistant", ToolCalls: []chat.ToolCall{call}}
	case "function_call_output":
		item.require("output")
		return chat.Message{Role: "tool", ToolCallID: item.requiredText("call_id"), Content: readContent(item, "output", "input_text")}
	}
	role := item.oneOf("role", "system", "developer", "user", "assistant")
	item.require("content")
	return chat.Message{Role: role, Content: readContent(item, "content", "input_text", "output_text", "text")}
}

// addItem joins the assistant's items in a row, which were one reply.
func addItem(messages []chat.Message, item chat.Message) []chat.Message {
	if len(messages) == 0 || item.Role != "assistant" || messages[len(messages)-1].Role != "assistant" {
		return append(messages, item)
	}
	last := &messages[len(messages)-1]
	if last.Content != "" && item.Content != "" || last.Reasoning != "" && item.Reasoning != "" {
		return append(messages, item)
	}
	last.Content += item.Content
	last.Reasoning += item.Reasoning
	last.ToolCalls = append(last.ToolCalls, item.ToolCalls...)
	return messages
}
