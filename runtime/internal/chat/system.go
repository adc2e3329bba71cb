package chat

import "slices"

// WithSystem returns the request with a system message first, unless it has one or the text is empty.
func (r Request) WithSystem(text string) Request {
	if text != "" && !slices.ContainsFunc(r.Messages, Message.isSystem) {
		r.Messages = slices.Concat([]Message{{Role: "system", Content: text}}, r.Messages)
	}
	return r
}
