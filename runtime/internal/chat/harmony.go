package chat

import (
	"strings"

	g "mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// In Harmony, gpt-oss's format, a reply is a series of messages. The header of
// each names its channel, and for a call its recipient.
const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"

	harmonyNext  = harmonyEnd + harmonyStart + "assistant"
	harmonyFinal = harmonyChannel + "final" + harmonyMessage
)

var (
	harmonyMarkers   = []string{harmonyStart, harmonyChannel, harmonyConstrain, harmonyMessage, harmonyEnd}
	harmonyRecipient = lazyRegexp(`to=functions\.([^\s<]+)`)
)

// channels is Harmony's framing.
type channels struct{}

func (channels) open(t *Turn, _ template.Text, r Request, reasoningOff bool) (lead, answered string) {
	switch {
	case r.NoGenerationPrompt:
		t.start = answering
	case r.Prefill != "":
		t.start, lead = answering, harmonyFinal
	case reasoningOff:
		lead = harmonyChannel + "analysis" + harmonyMessage + harmonyNext
	}
	return lead, r.Prefill
}

func (channels) closing(t *Turn) string {
	if len(t.tools) == 0 {
		return harmonyNext + harmonyFinal
	}
	return harmonyNext
}

func (channels) markers(*Turn) []string { return harmonyMarkers }

// fit serves a template that refuses text that spells a header, and has one place for what comes before a call.
func (channels) fit(m *Message) {
	m.Content = strings.ReplaceAll(m.Content, harmonyChannel, harmonyChannel+" ")
	m.Reasoning = strings.ReplaceAll(m.Reasoning, harmonyChannel, harmonyChannel+" ")
	if len(m.ToolCalls) > 0 {
		m.Content, m.Reasoning = "", paragraphs(m.Reasoning, m.Content)
	}
}

func (channels) reply(t *Turn, c callSet, content *g.Expr) (*g.Expr, error) {
	text, err := g.Prose(nil, harmonyMarkers...)
	if err != nil {
		return nil, err
	}
	channel := func(name string) *g.Expr { return g.Sequence(g.Marker(harmonyChannel), g.Text(name)) }
	// A remark to the user would be content, which must then be all of the format or nothing.
	aside := channel("analysis")
	if content == nil {
		if content = text; !t.required {
			aside = g.Choice(aside, channel("commentary"))
		}
	}
	if t.start == answering {
		return content, nil
	}
	json := g.Optional(g.Text(" "), g.Optional(g.Marker(harmonyConstrain), g.Optional(g.Text(" "))), g.Text("json"))
	body := g.Sequence(json, g.Marker(harmonyMessage))
	const recipient = " to=functions."
	last := g.Choice(
		g.Sequence(g.Text(recipient), c.each(channel("commentary"), body)),
		g.Sequence(g.Choice(channel("commentary"), channel("analysis")), g.Text(recipient), c.each(body)),
	)
	if !t.required {
		last = g.Choice(last, g.Sequence(channel("final"), body, content))
	}
	aside = g.Sequence(aside, g.Marker(harmonyMessage), text, g.Marker(harmonyEnd), g.Marker(harmonyStart), g.Text("assistant"))
	return g.Sequence(g.Repeat(aside, 0, 3), last), nil
}

func (channels) reader(t *Turn) func(*Parser) bool {
	switch {
	case t.start != answering:
		return (*Parser).header
	case t.responseFormat.IsZero():
		return (*Parser).final
	}
	return (*Parser).verbatim
}

// header reads up to the body of a message.
func (p *Parser) header() bool {
	header, body, complete := strings.Cut(p.pending, harmonyMessage)
	if !complete {
		return p.strayText()
	}
	p.pending = body
	if name := harmonyRecipient().FindStringSubmatch(header); name != nil && p.startCall(name[1]) {
		return true
	}
	switch {
	case strings.Contains(header, harmonyChannel+"analysis"), strings.Contains(header, "to="):
		p.reasoning.paragraph()
		return p.enter((*Parser).analysis)
	case !p.turn.responseFormat.IsZero():
		return p.enter((*Parser).verbatim)
	}
	p.content.paragraph()
	return p.enter((*Parser).final)
}

// strayText passes on what a model says without any header, rather than lose it.
func (p *Parser) strayText() bool {
	const longestHeader = 256
	if !p.finished && len(p.pending) <= longestHeader {
		return false
	}
	start := strings.TrimLeft(p.pending[:min(len(p.pending), longestHeader)], " ")
	if strings.Contains(start, "<|") || strings.HasPrefix(start, "to=") || strings.HasPrefix("to=", start) {
		return false
	}
	return p.enter((*Parser).final)
}

func (p *Parser) analysis() bool {
	text, ended := p.until(harmonyMarkers...)
	p.addReasoning(text)
	return ended && p.enter((*Parser).header)
}

func (p *Parser) final() bool {
	text, ended := p.until(harmonyMarkers...)
	p.addContent(text)
	return ended && p.enter((*Parser).header)
}
