package server

import (
	"slices"

	"mkbundle/runtime/internal/chat"
)

// Anthropic's context edits clear old parts of a conversation before the model reads it.
const (
	clearThinkingEdit = "clear_thinking_20251015"
	clearToolsEdit    = "clear_tool_uses_20250919"
	maxEdits          = 4 // each may format the conversation once more

	clearedResult = "[result cleared to save space]"
)

// A contextEditor applies a request's edits. It counts tokens only if an edit needs that.
type contextEditor struct {
	model        *Model
	body         *object
	conversation chat.Request
	tokens       int // of the conversation, once they are counted
	cleared      int // tokens, by all edits
	applied      []fields
}

func (m *Model) editContext(body *object, conversation chat.Request) *contextEditor {
	e, count := &contextEditor{model: m, body: body, conversation: conversation}, 0
	management := body.child("context_management")
	for edit := range management.children("edits", "an array") {
		if count++; count > maxEdits {
			management.reject("edits", "may have at most %d items", maxEdits)
		}
		switch kind := edit.requiredText("type"); kind {
		case clearThinkingEdit:
			e.clearThinking(edit)
		case clearToolsEdit:
			e.clearToolUses(edit)
		default:
			edit.ignore(kind)
		}
	}
	return e
}

// count returns the length of a prompt. An error is left for the job to meet again.
func (e *contextEditor) count(conversation chat.Request) int {
	turn, err := e.model.prepare(e.body, conversation)
	if err != nil {
		return 0
	}
	return len(turn.Prompt)
}

func (e *contextEditor) length() int {
	if e.tokens == 0 {
		e.tokens = e.count(e.conversation)
	}
	return e.tokens
}

// apply replaces the messages, if that saves enough tokens.
func (e *contextEditor) apply(messages []chat.Message, least int, report fields) {
	edited := e.conversation
	edited.Messages = messages
	tokens := e.count(edited)
	if saved := e.length() - tokens; saved >= least {
		report["cleared_input_tokens"] = saved
		e.conversation, e.tokens, e.cleared, e.applied = edited, tokens, e.cleared+saved, append(e.applied, report)
	}
}

// readAmount reads {"type": ..., "value": ...}.
func readAmount(edit *object, name string, byDefault int) int {
	edit.child(name).integer("value", &byDefault, 0)
	return byDefault
}

// clearThinking keeps the reasoning of the last turns. A turn is all between two messages of the user's.
func (e *contextEditor) clearThinking(edit *object) {
	if edit.isText("keep") {
		edit.oneOf("keep", "all")
		return
	}
	if edit.child("keep").optionalText("type") == "all" {
		return
	}
	keep, messages := readAmount(edit, "keep", 1), slices.Clone(e.conversation.Messages)
	turns, inTurn := 0, false
	for i, m := range slices.Backward(messages) {
		if m.Role == "user" {
			inTurn = false
		} else if m.Reasoning != "" && !inTurn {
			turns, inTurn = turns+1, true
		}
		if turns > keep {
			messages[i].Reasoning = ""
		}
	}
	if turns > keep {
		e.apply(messages, 1, fields{"type": clearThinkingEdit, "cleared_thinking_turns": turns - keep})
	}
}

// clearToolUses keeps the results of the last calls. It also acts when the context is too small for its trigger.
func (e *contextEditor) clearToolUses(edit *object) {
	const defaultTrigger, defaultKeep = 100_000, 3
	trigger, keep, least := readAmount(edit, "trigger", defaultTrigger), readAmount(edit, "keep", defaultKeep), readAmount(edit, "clear_at_least", 0)
	byUses := edit.child("trigger").oneOf("type", "input_tokens", "tool_uses", "") == "tool_uses"
	excluded, clearsInput := readNames(edit, "exclude_tools"), readNames(edit, "clear_tool_inputs")

	messages := slices.Clone(e.conversation.Messages)
	results := map[string]*chat.Message{}
	uses, candidates := 0, 0
	for i, m := range slices.Backward(messages) {
		if m.Role == "tool" {
			results[m.ToolCallID] = &messages[i]
		}
		messages[i].ToolCalls = slices.Clone(m.ToolCalls)
		for j, call := range slices.Backward(m.ToolCalls) {
			if uses++; excluded(call.Name) || results[call.ID] == nil {
				continue
			}
			if candidates++; candidates > keep {
				results[call.ID].Parts, results[call.ID].Content = nil, clearedResult
			}
			if candidates > keep && clearsInput(call.Name) {
				messages[i].ToolCalls[j].Arguments = "{}"
			}
		}
	}
	if candidates > keep && (byUses && uses > trigger || !byUses && e.length() > min(trigger, e.model.Engine.Context())) {
		e.apply(messages, least, fields{"type": clearToolsEdit, "cleared_tool_uses": candidates - keep})
	}
}

// readNames reads a list of tools, or a boolean for all or none.
func readNames(edit *object, name string) (has func(tool string) bool) {
	all, listed := false, map[string]bool{}
	if isArray(edit.fields[name]) {
		for _, tool := range readTexts(edit, name) {
			listed[tool] = true
		}
	} else {
		edit.boolean(name, &all)
	}
	return func(tool string) bool { return all || listed[tool] }
}

// countMessageTokens answers with the length of a prompt after its edits.
func countMessageTokens(m *Model, body *object, out *response) error {
	mergeExtraParams(body)
	edited := m.editContext(body, readAnthropicInput(body))
	turn, err := m.prepare(body, edited.conversation)
	if err != nil {
		return err
	}
	answer := fields{"object": "response.input_tokens", "input_tokens": len(turn.Prompt)}
	if body.has("context_management") {
		answer["context_management"] = fields{"original_input_tokens": len(turn.Prompt) + edited.cleared}
	}
	return out.send(answer)
}
