package chat

import (
	"strings"

	g "mkbundle/runtime/internal/grammar"
)

// In Harmony, gpt-oss's format, a reply is a series of messages. The header of
// each names its channel, and for a call its recipient.
const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"

	harmonyNext = harmonyEnd + harmonyStart + "assistant"
)

var (
	harmonyMarkers   = []string{harmonyStart, harmonyChannel, harmonyConstrain, harmonyMessage, harmonyEnd}
	harmonyRecipient = lazyRegexp(`to=functions\.([^\s<]+)`)
)

// openHarmony returns what the prompt needs for the reply to start without reasoning, if it should.
func (t *Turn) openHarmony(prefill string, reasoningOff bool) string {
	switch {
	case prefill != "":
		t.start = answering
		return harmonyChannel + "final" + harmonyMessage
	case reasoningOff:
		return harmonyChannel + "analysis" + harmonyMessage + harmonyNext
	}
	return ""
}

func (t *Turn) harmonyReply(c callSet, content *g.Expr) (*g.Expr, error) {
	text, err := g.Prose("", harmonyMarkers...)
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
	case !p.turn.format.IsZero():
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
