package server

import (
	"container/list"
	"slices"
	"sync"

	"mkbundle/runtime/internal/chat"
)

const (
	maxStoredBytes        = 32 << 20
	maxStoredConversation = 8 << 20 // of one entry, and of all that one request recalls
	storedOverhead        = 192     // bytes for each entry, message and call, beside their texts
)

// A responseStore keeps recent responses and their items in memory, under ids that cannot
// be guessed, and forgets those that were used longest ago.
type responseStore struct {
	intake *intake

	mutex  sync.Mutex
	byID   map[string]*list.Element
	recent list.List // of *storedEntry, the latest first
	bytes  int
}

// A storedEntry is a response's whole conversation, or one item. Its messages never change.
type storedEntry struct {
	id       string
	messages []chat.Message
	bytes    int
}

func (s *responseStore) put(id string, messages ...chat.Message) {
	entry := &storedEntry{id, slices.Clone(messages), storedOverhead}
	for i, m := range messages {
		entry.messages[i].ToolCalls = slices.Clip(m.ToolCalls) // so that a reader's append copies them
		entry.bytes += m.Size() + storedOverhead*(1+len(m.ToolCalls))
	}
	if entry.bytes > maxStoredConversation {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.byID == nil {
		s.byID = map[string]*list.Element{}
	}
	s.byID[id] = s.recent.PushFront(entry)
	for s.bytes += entry.bytes; s.bytes > maxStoredBytes; {
		oldest, _ := s.recent.Remove(s.recent.Back()).(*storedEntry)
		delete(s.byID, oldest.id)
		s.bytes -= oldest.bytes
	}
}

func (s *responseStore) get(id string) (messages []chat.Message, bytes int, found bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	element := s.byID[id]
	if element == nil {
		return nil, 0, false
	}
	s.recent.MoveToFront(element)
	entry, _ := element.Value.(*storedEntry)
	return entry.messages, entry.bytes, true
}
