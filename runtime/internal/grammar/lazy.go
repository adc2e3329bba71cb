package grammar

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// Triggers are sought in the reply after every token, which costs the product of these two.
const (
	maxTriggerSteps = 1024    // of all patterns, once compiled
	triggerWindow   = 4 << 10 // bytes at the end of the reply
)

// Triggers find where a lazy grammar starts to hold.
type Triggers struct{ pattern *regexp.Regexp }

// NewTriggers takes regular expressions. The grammar starts at the first group of a match that is not empty, or else at the match.
func NewTriggers(patterns []string) (*Triggers, error) {
	if len(patterns) == 0 {
		return nil, errors.New("there must be at least one")
	}
	all := "(?:" + strings.Join(patterns, ")|(?:") + ")"
	errLong := fmt.Errorf("together they are over the limit of %d elements", maxTriggerSteps)
	if len(all) > 4*maxTriggerSteps {
		return nil, errLong
	}
	parsed, err := syntax.Parse(all, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxTriggerSteps {
		return nil, errLong
	}
	pattern, err := regexp.Compile(all)
	return &Triggers{pattern}, err
}

// find returns where in text the grammar starts, or -1.
func (t *Triggers) find(text string) int {
	match := t.pattern.FindStringSubmatchIndex(text)
	if match == nil {
		return -1
	}
	for i := 2; i < len(match); i += 2 {
		if match[i+1] > match[i] {
			return match[i]
		}
	}
	return match[0]
}

// A LazyMatcher allows anything until a trigger. It is a sample.Constraint.
type LazyMatcher struct {
	matcher  *Matcher
	triggers *Triggers // nil once one has been found
	text     string
	tokens   []int32 // of text
}

// StartAt returns a matcher for a new reply, which the grammar holds for from its first trigger on.
func (g *Grammar) StartAt(t *Triggers) *LazyMatcher {
	return &LazyMatcher{matcher: g.Start(), triggers: t}
}

// Allows reports whether a token may come next.
func (m *LazyMatcher) Allows(token int32) bool { return m.triggers != nil || m.matcher.Allows(token) }

// Mask sets the logit of each token that may not come next to -Inf.
func (m *LazyMatcher) Mask(logits []float32) {
	if m.triggers == nil {
		m.matcher.Mask(logits)
	}
}

// Accept moves past an allowed token that does not end the reply.
func (m *LazyMatcher) Accept(token int32) error {
	if m.triggers == nil {
		return m.matcher.Accept(token)
	}
	spelling := m.matcher.grammar.tokenizer.Spelling
	for len(m.text) > triggerWindow {
		m.text, m.tokens = m.text[len(spelling(m.tokens[0])):], m.tokens[1:]
	}
	m.text, m.tokens = m.text+spelling(token), append(m.tokens, token)
	start := m.triggers.find(m.text)
	if start < 0 {
		return nil
	}
	m.triggers = nil
	for _, token := range m.tokens {
		var err error
		switch text := spelling(token); {
		case start >= len(text):
		case start <= 0 && m.matcher.Allows(token):
			err = m.matcher.Accept(token)
		default: // part of a token, or a control token that the grammar has as text
			err = m.matcher.AcceptText(text[max(start, 0):])
		}
		if err != nil {
			return err
		}
		start -= len(spelling(token))
	}
	return nil
}
