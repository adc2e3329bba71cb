package server

import (
	"encoding/json"
	"fmt"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// readConversation reads OpenAI's messages, and llama.cpp's fields for the template.
func readConversation(body *object) chat.Request {
	var request chat.Request
	var messages []json.RawMessage
	body.require("messages")
	if body.read("messages", &messages, "an array") && len(messages) == 0 {
		body.reject("messages", "must have at least one message")
	}
	for i, raw := range messages {
		if body.err != nil {
			break
		}
		request.Messages = append(request.Messages, readMessage(body.nested(fmt.Sprintf("messages[%d]", i), raw)))
	}
	if body.read("chat_template_kwargs", new(map[string]json.RawMessage), "an object") {
		request.Variables = body.fields["chat_template_kwargs"]
	}
	if body.err != nil {
		return request
	}

	// As in llama.cpp, a final message of the assistant's is the start of the reply.
	last := len(messages) - 1
	continued := request.Messages[last].Role == "assistant"
	addPrompt := true
	if body.boolean("add_generation_prompt", &addPrompt) && addPrompt {
		continued = false
	}
	body.boolean("continue_final_message", &continued)
	switch {
	case !continued:
		request.NoGenerationPrompt = !addPrompt
	case last == 0 || request.Messages[last].Role != "assistant":
		body.reject("messages", "can only be continued from an assistant's message that follows another message")
	default:
		request.Messages, request.Prefill = request.Messages[:last], request.Messages[last].Content
	}
	return request
}

func readMessage(o *object) chat.Message {
	var message chat.Message
	o.require("role")
	o.text("role", &message.Role)
	switch message.Role {
	case "developer":
		message.Role = "system"
	case "system", "user", "assistant":
	default:
		o.reject("role", "is %.40q, which is not supported; use system, developer, user or assistant", message.Role)
	}
	for _, name := range []string{"tool_calls", "function_call", "audio", "images"} {
		if list, isList := o.value(name).([]any); o.has(name) && (!isList || len(list) > 0) {
			o.reject(name, "is not supported; leave it out")
		}
	}
	if message.Role != "assistant" {
		o.require("content")
	}
	message.Content = readContent(o)

	extra := map[string]string{}
	for _, name := range []string{"name", "reasoning_content"} {
		if value := ""; o.text(name, &value) {
			extra[name] = value
		}
	}
	if len(extra) > 0 {
		message.Extra, _ = json.Marshal(extra) // strings always encode
	}
	return message
}

// readContent joins the parts of an array by newlines, as llama.cpp does.
func readContent(message *object) string {
	var text string
	if json.Unmarshal(message.fields["content"], &text) == nil {
		return text
	}
	var parts []json.RawMessage
	message.read("content", &parts, "a string or an array of parts")
	texts := make([]string, len(parts))
	for i, raw := range parts {
		if message.root.err != nil {
			break
		}
		part, kind := message.nested(fmt.Sprintf("content[%d]", i), raw), ""
		if part.text("type", &kind); kind != "text" {
			part.reject("type", "is %.40q, which is not supported; only text is", kind)
		}
		part.require("text")
		part.text("text", &texts[i])
	}
	return strings.Join(texts, "\n")
}
