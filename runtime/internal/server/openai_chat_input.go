package server

import "mkbundle/runtime/internal/chat"

// readChat reads the conversation of OpenAI's Chat Completions.
func readChat(body *object) chat.Request {
	request := readTemplateSettings(body)
	body.require("messages")
	for o := range body.children("messages", "an array") {
		request.Messages = append(request.Messages, readChatMessage(o))
	}
	// The template gets the tools as they came, as it does from transformers.
	for o := range body.children("tools", "an array") {
		o.oneOf("type", "function", "")
		if o.has("function") {
			readTool(o.child("function"), "parameters")
		}
		request.Tools = body.fields["tools"]
	}
	request.ToolChoice = readToolChoice(body, func(choice *object) string { return choice.child("function").requiredText("name") })
	readContinuation(body, &request)
	return request
}

func readChatMessage(o *object) chat.Message {
	refusals{"function_call": nil, "audio": nil, "images": {`[]`}}.check(o)
	message := chat.Message{
		Role:       o.oneOf("role", "system", "developer", "user", "assistant", "tool"),
		Content:    readContent(o, "content", "text"),
		Name:       o.optionalText("name"),
		ToolCallID: o.optionalText("tool_call_id"),
	}
	if !o.text("reasoning_content", &message.Reasoning) && o.isText("reasoning") {
		message.Reasoning = o.optionalText("reasoning") // vLLM's and OpenRouter's name
	}
	if message.Role != "assistant" {
		o.require("content")
	}
	for call := range o.children("tool_calls", "an array") {
		call.oneOf("type", "function", "")
		call.require("function")
		function := call.child("function")
		message.ToolCalls = append(message.ToolCalls, chat.ToolCall{
			ID: call.optionalText("id"), Name: function.requiredText("name"), Arguments: readArguments(function, "arguments"),
		})
	}
	return message
}
