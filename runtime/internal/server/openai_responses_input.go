package server

import (
	"cmp"
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
)

var (
	// hostedState lists what lives on OpenAI's side, and without which the model would not see all of its input.
	hostedState    = refusals{"conversation": nil, "prompt": nil, "background": {`false`}}
	responsesHints = hints{"context_management": {`[]`}, "max_tool_calls": nil}
)

// A responsesInput is the conversation of OpenAI's Responses.
type responsesInput struct {
	chat.Request
	history  []chat.Message // without the instructions, which the next response does not inherit
	origins  map[string]toolOrigin
	recalled int // bytes of the history that come from the store
}

func (s *responseStore) readInput(body *object) responsesInput {
	hostedState.check(body)
	responsesHints.check(body)
	hints{"verbosity": {`"medium"`}}.check(body.child("text"))
	if slices.Contains(readTexts(body, "include"), "message.output_text.logprobs") {
		body.reject("include", "asks for log-probabilities, which only /v1/chat/completions gives")
	}

	in := responsesInput{Request: readTemplateSettings(body)}
	in.history, in.recalled = s.readHistory(body)
	if instructions := body.optionalText("instructions"); instructions != "" {
		in.Messages = []chat.Message{{Role: "system", Content: instructions}}
	}
	if in.Messages = append(in.Messages, in.history...); len(in.Messages) == 0 {
		body.reject("input", "must have at least one item")
	}
	in.origins = readResponsesTools(body, &in.Request)
	return in
}

// admit treats what a request recalls as a part of its body, which may make it a large one.
func (s *responseStore) admit(in responsesInput, out *response) error {
	if err := out.account.hold(in.recalled); err != nil || in.recalled <= largeBodyBytes {
		return err
	}
	out.prepared()
	return s.intake.large.enter(out)
}

func (s *responseStore) countTokens(m *Model, body *object, out *response) error {
	mergeExtraParams(body)
	in := s.readInput(body)
	if err := s.admit(in, out); err != nil {
		return err
	}
	return countTokens(func(*object) chat.Request { return in.Request })(m, body, out)
}

// readHistory returns the messages of the previous response, and then those of the input.
func (s *responseStore) readHistory(body *object) (messages []chat.Message, recalled int) {
	recall := func(o *object, name string) []chat.Message {
		id := o.requiredText(name)
		stored, size, found := s.get(id)
		if !found {
			o.reject(name, "is %.80q, which was not found: only recent responses are kept; set 'store': false and send the whole conversation", id)
		}
		if recalled += size; recalled > maxStoredConversation {
			o.reject(name, "takes the stored items of this request over the limit of %d MiB", maxStoredConversation>>20)
		}
		for _, m := range stored {
			for _, call := range m.ToolCalls {
				o.countInner(name, call.Arguments)
			}
		}
		return stored
	}
	if body.optionalText("previous_response_id") != "" {
		messages = slices.Clone(recall(body, "previous_response_id"))
	} else {
		body.require("input")
	}
	if body.isText("input") {
		return append(messages, chat.Message{Role: "user", Content: body.optionalText("input")}), recalled
	}
	content := &contentReader{}
	for item := range body.children("input", "a string or an array of items") {
		if kind := item.optionalText("type"); kind == "item_reference" || kind == "" && item.has("id") && !item.has("role") {
			messages = addItems(messages, recall(item, "id")...)
		} else {
			messages = addItems(messages, readItem(item, content))
		}
	}
	content.finish(body, messages)
	return messages, recalled
}

func readItem(item *object, content *contentReader) chat.Message {
	switch kind := item.optionalText("type"); kind {
	case "message", "":
		role := item.oneOf("role", "system", "developer", "user", "assistant")
		item.require("content")
		return chat.Message{Role: role, Content: content.read(item, "content")}
	case "reasoning":
		return chat.Message{Role: "assistant", Reasoning: cmp.Or(content.read(item, "content"), content.read(item, "summary"))}
	case "function_call":
		name := qualify(item.optionalText("namespace"), item.requiredText("name"))
		call := chat.ToolCall{ID: item.requiredText("call_id"), Name: name, Arguments: readArguments(item, "arguments")}
		return chat.Message{Role: "assistant", ToolCalls: []chat.ToolCall{call}}
	case "custom_tool_call":
		return chat.Message{Role: "assistant", ToolCalls: []chat.ToolCall{readCustomCall(item.requiredText("call_id"), item)}}
	case "function_call_output", "custom_tool_call_output":
		item.require("output")
		return chat.Message{Role: "tool", ToolCallID: item.optionalText("call_id"), Content: content.read(item, "output")}
	default:
		if strings.HasSuffix(kind, "_call") { // of a hosted tool
			return chat.Message{Role: "assistant", Content: content.omit(item)}
		}
		return chat.Message{Role: "user", Content: content.omit(item)}
	}
}

// addItems joins the assistant's items in a row, which were one reply.
func addItems(messages []chat.Message, items ...chat.Message) []chat.Message {
	for _, item := range items {
		if last := len(messages) - 1; last >= 0 && continues(messages[last], item) {
			messages[last].Content += item.Content
			messages[last].Reasoning += item.Reasoning
			messages[last].ToolCalls = append(messages[last].ToolCalls, item.ToolCalls...)
		} else {
			messages = append(messages, item)
		}
	}
	return messages
}

func continues(reply, item chat.Message) bool {
	return reply.Role == "assistant" && item.Role == "assistant" &&
		(reply.Content == "" || item.Content == "") && (reply.Reasoning == "" || item.Reasoning == "")
}
