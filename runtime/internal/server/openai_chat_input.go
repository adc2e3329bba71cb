package server

import (
	"encoding/json"
	"fmt"

	"mkbundle/runtime/internal/chat"
)

// readChat reads the conversation of OpenAI's Chat Completions.
func readChat(body *object) chat.Request {
	return readMessages(body, func(o *object, content *contentReader) chat.Message {
		message := readChatMessage(o, content)
		if message.Role != "assistant" && message.Role != "tool" {
			o.require("content")
		}
		return message
	})
}

// readMessages reads a conversation in the shape that OpenAI and Ollama share.
func readMessages(body *object, readMessage func(*object, *contentReader) chat.Message) chat.Request {
	request, content := readTemplateSettings(body), &contentReader{}
	body.require("messages")
	for o := range body.children("messages", "an array") {
		request.Messages = append(request.Messages, readMessage(o, content))
	}
	content.finish(body, request.Messages)
	if usesFunctions(body) {
		readFunctions(body, &request)
	} else {
		readChatTools(body, &request)
	}
	readContinuation(body, &request)
	return request
}

// readChatTools keeps the tools as they came, which is how a template gets them from transformers.
func readChatTools(body *object, request *chat.Request) {
	choice := readToolChoice(body)
	sent, _ := body.items("tools", "an array", maxItems)
	var kept []json.RawMessage
	i := 0
	for o := range body.children("tools", "an array") {
		if isFunction(o, "function") && choice.allows(readTool(o.child("function"), "parameters").Name) {
			kept = append(kept, sent[i])
		}
		i++
	}
	request.Tools, request.ToolChoice = encodeList(kept), choice.ToolChoice
}

// usesFunctions reports whether a request is in the form that tools have replaced.
func usesFunctions(body *object) bool {
	return body.has("functions") && !isEmptyArray(body.fields["functions"]) && !body.has("tools")
}

func readFunctions(body *object, request *chat.Request) {
	var tools []tool
	for o := range body.children("functions", "an array") {
		tools = append(tools, readTool(o, "parameters"))
	}
	request.Tools, request.SingleCall = describeTools(tools), true
	if body.has("function_call") && !body.isText("function_call") {
		request.ToolChoice = chat.ToolChoice{Mode: chat.ToolsRequired, Name: body.child("function_call").requiredText("name")}
	} else if body.oneOf("function_call", "auto", "none", "") == "none" {
		request.ToolChoice.Mode = chat.ToolsNone
	}
}

func readChatMessage(o *object, content *contentReader) chat.Message {
	message := chat.Message{
		Role:       o.oneOf("role", "system", "developer", "user", "assistant", "tool", "function"),
		Content:    content.read(o, "content"),
		ToolCallID: o.optionalText("tool_call_id"),
	}
	if !o.text("name", &message.Name) {
		o.text("tool_name", &message.Name) // Ollama's
	}
	for _, name := range []string{"thinking", "reasoning", "reasoning_content"} { // Ollama's, vLLM's and DeepSeek's
		if o.isText(name) {
			o.text(name, &message.Reasoning)
		}
	}
	message.Content = withAttachments(message.Content, o, content)
	switch message.Role {
	case "function":
		message.Role = "tool"
	case "system":
		message.Content = dropBillingLine(message.Content)
	}

	addCall := func(id string, function *object) {
		call := chat.ToolCall{ID: id, Name: function.requiredText("name"), Arguments: readArguments(function, "arguments")}
		message.ToolCalls = append(message.ToolCalls, call)
	}
	for call := range o.children("tool_calls", "an array") {
		if call.oneOf("type", "function", "custom", "") == "custom" {
			message.ToolCalls = append(message.ToolCalls, readCustomCall(call.optionalText("id"), call.child("custom")))
		} else {
			call.require("function")
			addCall(call.optionalText("id"), call.child("function"))
		}
	}
	if o.has("function_call") {
		addCall("", o.child("function_call"))
	}
	return message
}

// withAttachments puts Ollama's images, or a note, before a message's text for each field beside it that is not text.
func withAttachments(text string, o *object, content *contentReader) string {
	for _, name := range inEffect(refusals{"audio": nil, "images": {`[]`}}, o) {
		if name == "images" && o.root.pictures != nil {
			var marks []string
			for i, image := range readTexts(o, name) {
				marks = append(marks, readPicture(o, fmt.Sprintf("images[%d]", i), image))
			}
			text = o.join(append(marks, text))
			continue
		}
		text = titled(text, content.note(name, func() { o.reject(name, "cannot be taken by this model; it reads only %s", o.readable()) }))
	}
	return text
}
