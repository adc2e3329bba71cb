package chat

import "slices"

// WithSystem returns the request with a system message first, unless the text is empty or it
// has one before the first reply. A later one must not change what the cache already holds.
func (r Request) WithSystem(text string) Request {
	first := slices.IndexFunc(r.Messages, func(m Message) bool { return m.isSystem() || m.Role == "assistant" })
	if text != "" && (first < 0 || !r.Messages[first].isSystem()) {
		r.Messages = slices.Concat([]Message{{Role: "system", Content: text}}, r.Messages)
	}
	return r
}
