package server

import (
	"regexp"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
)

// llama.cpp's types of trigger.
const (
	tokenTrigger = iota
	wordTrigger
	patternTrigger
	wholePatternTrigger
)

// readTriggers reads llama.cpp's lazy grammar, and the control tokens that a reply is to spell out for it.
func (m *Model) readTriggers(body *object, j *job) {
	preserve := func(text string) {
		if id, isControl := m.Grammars.Control(text); isControl && len(j.Spell) < engine.MaxStops {
			j.Spell = append(j.Spell, id)
		}
	}
	if m.Engine.Embeds() {
		return
	}
	for _, text := range readTexts(body, "preserved_tokens") {
		preserve(text)
	}
	if lazy := false; !body.boolean("grammar_lazy", &lazy) || !lazy {
		return
	}
	var patterns []string
	for trigger := range body.children("grammar_triggers", `an array of {"type", "value"}`) {
		kind, value := -1, trigger.requiredText("value")
		trigger.integer("type", &kind, tokenTrigger)
		switch kind {
		case tokenTrigger, wordTrigger:
			preserve(value)
			patterns = append(patterns, regexp.QuoteMeta(value))
		case patternTrigger:
			patterns = append(patterns, value)
		case wholePatternTrigger:
			patterns = append(patterns, `^(?:`+value+`)$`)
		default:
			trigger.reject("type", "must be 0 for a token, 1 for a word, 2 for a pattern or 3 for a pattern of the whole reply")
		}
	}
	var err error
	if j.triggers, err = grammar.NewTriggers(patterns); err != nil {
		body.reject("grammar_triggers", "cannot start the lazy grammar: %v", err)
	}
}
