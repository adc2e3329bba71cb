package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// traits is what a template can do, found by trying it.
type traits struct {
	format  *chatFormat
	framing framing
	tags    *tags // nil if the model does not reason
	// lead is a line break that starts every reply, and that the template leaves for the model to write.
	lead string

	refusesSystem bool
	showsSystem   bool // at the start
	showsLate     bool // a later system message, where it stands
	losesSystem   bool // when a call's result comes last
	alternates    bool // demands that the user and the assistant take turns
	needsUser     bool // fails without a message of the user's
	refusesEmpty  bool // an assistant's message without text or calls
	hidesResults  bool // has no place for the role "tool", where we write the calls
	needsThoughts bool // refuses an assistant's message without the field for reasoning
	toolForm      toolForm
}

const (
	probeID    = "a1b2c3d4e"
	probeText  = "probe-instructions"
	probeTools = `[{"type": "function", "function": {"name": "probe", "description": "` + probeText + `", "parameters":
		{"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}]`
)

var noThoughts = json.RawMessage(`{"reasoning_content": ""}`)

func (f *Formatter) probe() *traits {
	system, user, assistant := Message{Role: "system", Content: probeText}, Message{Role: "user", Content: "Hi"}, Message{Role: "assistant", Content: "Hi"}
	call := Message{Role: "assistant", ToolCalls: []ToolCall{{probeID, "probe", `{"key": "value"}`}}}
	result := Message{Role: "tool", Content: "result", ToolCallID: probeID, Name: "probe"}
	render := func(tools string, messages ...Message) (string, error) {
		return f.Render(Request{Messages: messages, Tools: json.RawMessage(tools)})
	}
	shown := func(messages ...Message) int {
		text, _ := render("", messages...)
		return strings.Count(text, probeText)
	}
	refuses := func(messages ...Message) bool {
		_, err := render("", messages...)
		return errors.Is(err, errRefused)
	}

	t := &traits{needsThoughts: refuses(user, assistant, user) && !refuses(user, Message{Role: "assistant", Content: "Hi", Extra: noThoughts}, user)}
	if t.needsThoughts {
		assistant.Extra, call.Extra = noThoughts, noThoughts
	}
	withCall, _ := render(probeTools, user, call, result)
	if !strings.Contains(withCall, probeText) {
		withCall = "" // the model would not learn of the tools
	}
	t.format = chooseFormat(f.source, withCall)
	t.framing = cmp.Or[framing](t.format.framing, tagged{})
	t.tags = cmp.Or(t.format.tags, chooseTags(f.source, f.vocabulary))
	f.probeSpacing(t)
	_, err := render(`[{"type": "function", "function": {"name": "probe"}}]`, user)
	if err != nil {
		t.toolForm = filledIn
	}

	t.showsSystem = shown(system, user) > 0
	late, _ := render("", system, user, Message{Role: "assistant", Content: probeID, Extra: assistant.Extra}, system, user)
	_, late, _ = strings.Cut(late, probeID)
	t.showsLate = strings.Contains(late, probeText) && shown(system, user, assistant, system, user) > shown(system, user)
	t.losesSystem = t.showsSystem && t.format.rewrite == nil && shown(system, user, call, result) == 0
	t.hidesResults = t.format.rewrite != nil && shown(user, assistant, Message{Role: "tool", Content: probeText}) == 0
	if !refuses(user) {
		t.refusesSystem, t.alternates = refuses(system, user), refuses(user, user)
		t.refusesEmpty = refuses(user, Message{Role: "assistant", Extra: assistant.Extra}, user)
		_, err = render(probeTools, system)
		t.needsUser = err != nil && !t.refusesSystem
	}
	return t
}

// probeSpacing finds the white space that the model has learned to write before its reply, and around the end of its reasoning.
func (f *Formatter) probeSpacing(t *traits) {
	r := Request{Messages: []Message{{Role: "user", Content: "Hi"}}, Effort: EffortOff}
	prompt, _ := f.Render(r)
	r.Messages, r.NoGenerationPrompt = append(r.Messages, Message{Role: "assistant", Content: probeText}), true
	if replied, _ := f.Render(r); strings.HasPrefix(replied, prompt+"\n"+probeText) {
		t.lead = "\n"
	}
	if t.tags == nil {
		return
	}
	r.Messages[1].Reasoning = probeID
	reasoned, _ := f.Render(r)
	// A template that drops the reasoning may still write its tags.
	pattern := "(" + probeID + `(\n*))?` + regexp.QuoteMeta(t.tags.close) + `(\n*)` + probeText
	if match := regexp.MustCompile(pattern).FindStringSubmatch(reasoned); match != nil {
		spaced := *t.tags
		if match[1] != "" {
			spaced.margin = match[2]
		}
		spaced.gap = match[3]
		t.tags = &spaced
	}
}

// probeParts finds the templates for images, such as LLaVA's, that drop or refuse content that is a string.
func (f *Formatter) probeParts() bool {
	shows := func(listed bool) bool {
		prompt, _, err := f.execute(Request{Messages: []Message{{Role: "user", Content: probeText}}, listTexts: listed})
		return err == nil && strings.Contains(prompt.String(), probeText)
	}
	return strings.Contains(f.source, "image") && !shows(false) && shows(true)
}
