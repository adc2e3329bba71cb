package chat

import (
	"math"
	"slices"
	"unicode/utf8"

	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// A limiter is a constraint that makes the model close its reasoning when the budget is spent.
type limiter struct {
	inner     sample.Constraint // may be nil
	tokenizer *tokenizer.Tokenizer
	spelled   []int32
	parser    *Parser
	left      int
	tail      string // enough of the text to hold its last character
	closing   []int32
	forced    []int32 // what is left of closing, once it has begun
}

func (t *Turn) newLimiter(inner sample.Constraint, spelled []int32) *limiter {
	l := &limiter{inner: inner, tokenizer: t.formatter.tokenizer, spelled: spelled, parser: t.NewParser(), left: t.budget}
	l.closing = l.tokenizer.Encode(t.budgetMessage+t.framing.closing(t), tokenizer.Options{
		ParseSpecial: true, Untrusted: func(start, _ int) bool { return start < len(t.budgetMessage) },
	})
	l.parser.Add("")
	return l
}

func (l *limiter) Allows(token int32) bool {
	if len(l.forced) > 0 {
		return token == l.forced[0]
	}
	return l.inner == nil || l.inner.Allows(token)
}

func (l *limiter) Mask(logits []float32) {
	if len(l.forced) == 0 && l.inner != nil {
		l.inner.Mask(logits)
	}
	for i := 0; len(l.forced) > 0 && i < len(logits); i++ {
		if int32(i) != l.forced[0] {
			logits[i] = float32(math.Inf(-1))
		}
	}
}

func (l *limiter) Accept(token int32) error {
	if l.inner != nil {
		if err := l.inner.Accept(token); err != nil {
			return err
		}
	}
	text := l.tokenizer.Piece(token)
	if slices.Contains(l.spelled, token) {
		text = l.tokenizer.Spelling(token)
	}
	wasReasoning := l.parser.isReasoning
	l.parser.Add(text)
	l.tail = l.tail[max(len(l.tail)-utf8.UTFMax, 0):] + text
	switch {
	case len(l.forced) > 0:
		l.forced = l.forced[1:]
	case wasReasoning && l.parser.isReasoning:
		// A character that is half written gets a few more tokens.
		last, _ := utf8.DecodeLastRuneInString(l.tail)
		whole := last != utf8.RuneError || l.left < -utf8.UTFMax
		if l.left--; l.left <= 0 && whole && l.Allows(l.closing[0]) {
			l.forced = l.closing
		}
	}
	return nil
}
