package chat

import "errors"

// A ReasoningFormat says where the deltas of a reply have its reasoning.
type ReasoningFormat int

// The zero value leaves the choice to the options, and then keeps reasoning apart.
const (
	ReasoningApart  ReasoningFormat = iota + 1
	ReasoningInline                 // in the content, between tags
)

// ParseReasoningFormat reads llama.cpp's names.
func ParseReasoningFormat(name string) (ReasoningFormat, error) {
	switch name {
	case "auto", "deepseek":
		return ReasoningApart, nil
	case "none":
		return ReasoningInline, nil
	}
	return 0, errors.New("want auto, deepseek or none")
}

// inline rewrites deltas of reasoning as content, if the turn asks for that.
func (p *Parser) inline(deltas []Delta) (rewritten []Delta) {
	tags := p.turn.inlineTags
	if tags == nil {
		return deltas
	}
	setInside := func(inside bool) {
		if inside && !p.insideTags {
			rewritten = append(rewritten, Delta{Content: tags.open + "\n"})
		} else if !inside && p.insideTags {
			rewritten = append(rewritten, Delta{Content: "\n" + tags.close + tags.gap})
		}
		p.insideTags = inside
	}
	for _, d := range deltas {
		if setInside(d.Reasoning != ""); p.insideTags {
			d = Delta{Content: d.Reasoning}
		}
		rewritten = append(rewritten, d)
	}
	// Reasoning that was cut off stays open, as the model left it.
	if p.finished && !p.isReasoning {
		setInside(false)
	}
	return rewritten
}
