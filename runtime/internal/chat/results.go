package chat

import (
	"cmp"
	"fmt"
	"slices"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

const noResult = "[no result]"

// An exchange is a message, with a place for the result of each of its calls.
type exchange struct {
	message Message
	results []*Message
}

// A pairing finds the call that each result answers. It holds the places that may still be empty.
type pairing struct {
	byID map[string]**Message
	// These have the last message's calls only.
	byName  map[string][]**Message
	inOrder []**Message
	calls   int
}

// pairResults returns a copy in which each call is followed by exactly one result, in
// the order of the calls, and both have an id and a name. Templates rely on that, and
// clients that trim, interrupt or reorder a history break it.
func pairResults(messages []Message) (paired []Message) {
	var exchanges []exchange
	p := pairing{byID: map[string]**Message{}}
	for _, m := range messages {
		if m.Role != "tool" {
			exchanges = append(exchanges, p.open(m))
		} else if place := p.find(m); place != nil {
			*place = &m
		} else {
			text := fmt.Sprintf("Result of %s:\n%s", cmp.Or(m.Name, "a tool"), m.Content)
			exchanges = append(exchanges, exchange{message: Message{Role: "user", Content: text}})
		}
	}
	for _, e := range exchanges {
		paired = append(paired, e.message)
		for i, call := range e.message.ToolCalls {
			result := *cmp.Or(e.results[i], &Message{Role: "tool", Content: noResult})
			result.ToolCallID, result.Name = call.ID, call.Name
			paired = append(paired, result)
		}
	}
	return paired
}

// open makes places for the results of a message's calls, and repairs the calls.
func (p *pairing) open(m Message) exchange {
	m.ToolCalls = slices.Clone(m.ToolCalls)
	e := exchange{m, make([]*Message, len(m.ToolCalls))}
	p.byName, p.inOrder = map[string][]**Message{}, nil
	seen := map[string]bool{"": true}
	for i := range m.ToolCalls {
		call, place := &m.ToolCalls[i], &e.results[i]
		p.calls++
		if seen[call.ID] {
			call.ID = fmt.Sprintf("call_%d", p.calls)
		}
		seen[call.ID] = true
		call.Arguments = repairArguments(call.object())
		p.byID[call.ID] = place
		p.byName[call.Name] = append(p.byName[call.Name], place)
		p.inOrder = append(p.inOrder, place)
	}
	return e
}

// find goes by id, then by name, then by order. It returns nil if no call is waiting.
func (p *pairing) find(result Message) **Message {
	if place := p.byID[result.ToolCallID]; place != nil && *place == nil {
		return place
	}
	if named := skipFilled(p.byName[result.Name]); len(named) > 0 {
		p.byName[result.Name] = named
		return named[0]
	}
	delete(p.byName, result.Name)
	if p.inOrder = skipFilled(p.inOrder); len(p.inOrder) > 0 {
		return p.inOrder[0]
	}
	return nil
}

func skipFilled(places []**Message) []**Message {
	for len(places) > 0 && *places[0] != nil {
		places = places[1:]
	}
	return places
}

// repairArguments makes an object of arguments that are none, as when a limit cut them off.
func repairArguments(text string) string {
	if value, _ := template.ParseJSON([]byte(text), template.Untrusted); value != nil {
		if _, isObject := value.(*template.Dict); isObject {
			return text
		}
	}
	return `{"invalid_arguments": ` + grammar.Quote(text) + `}`
}
