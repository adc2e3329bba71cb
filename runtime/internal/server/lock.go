package server

import (
	"net/http"
	"slices"

	"mkbundle/runtime/internal/chat"
)

var errSystemLocked = refuse(http.StatusForbidden, "this model's system prompt is locked, so it takes no raw prompt; use /v1/chat/completions")

// withinLock leaves out a conversation's own system messages if the model's is locked.
func (m *Model) withinLock(body *object, conversation chat.Request) chat.Request {
	instructs := func(message chat.Message) bool { return message.Role == "system" || message.Role == "developer" }
	if m.LockSystem && slices.ContainsFunc(conversation.Messages, instructs) {
		conversation.Messages = slices.DeleteFunc(slices.Clone(conversation.Messages), instructs)
		body.ignore("system")
	}
	return conversation
}
