package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"mkbundle/runtime/internal/lookup"
	"mkbundle/runtime/internal/sample"
)

// A later prompt tends to part from this one shortly before its end: templates
// rewrite the last few tokens once the reply is history, and a new question
// about a long document replaces the last few lines.
const (
	templateTokens = 8
	questionTokens = 256
	documentTokens = 1024
)

// A generation samples a sequence's next token from each row of logits.
type generation struct {
	sequence
	engine        *Engine
	sampling      sample.Params
	constraint    sample.Constraint
	spell         []int32
	probabilities int
	maxTokens     int
	index         *lookup.Index // nil without speculation

	sampler    sample.Sampler
	text       replyText
	firstToken time.Time
	finish     Finish
	scratch    []float32
	mail       mailbox
}

func (e *Engine) newGeneration(r *Request, ready chan<- struct{}) *generation {
	g := &generation{
		engine:        e,
		sampling:      r.Sampling,
		constraint:    r.Constraint,
		spell:         slices.Clone(r.Spell),
		probabilities: r.Probabilities,
		maxTokens:     r.MaxTokens,
		text:          newReplyText(r.Stop),
		mail:          mailbox{ready: ready},
	}
	g.sequence = sequence{prompt: len(r.Prompt), accept: g.next, onEnd: g.end, reuse: !r.NoCache, share: math.MaxInt}
	g.extend(r.Prompt...)
	g.marks = []int{g.prompt - templateTokens}
	if g.prompt >= documentTokens {
		g.marks = append(g.marks, g.prompt-questionTokens)
	}
	if r.Progress != nil {
		g.onProgress = func(p Progress) { g.mail.post(func(n *news) { n.progress = p }) }
	}
	if e.options.Speculate && !r.NoDraft {
		g.index = lookup.New(r.Prompt)
	}
	if !r.Sampling.Seeded() {
		g.sampling.Seed = rand.Int64()
	}
	g.sampling.Bias = slices.Concat(r.Sampling.Bias, e.suppressed)
	if r.IgnoreEOS {
		g.sampling.Bias = append(g.sampling.Bias, e.endings()...)
	}
	return g
}

func (g *generation) next(_ int, logits []float32) error {
	if g.finish = g.limit(); g.finish != 0 {
		g.publish() // no token was asked for, or the prompt fills the context
		return nil
	}
	token, err := g.choose(logits[:g.engine.tokens])
	if err != nil {
		return err
	}
	ends := g.engine.vocabulary.IsEndOfGeneration(token.ID)
	if g.constraint != nil && !ends {
		if err := g.constraint.Accept(token.ID); err != nil {
			return invalid("%v", err)
		}
	}
	g.generated++
	if ends {
		g.finish = FinishEnd
		token.Text = g.text.add("", true)
	} else {
		g.finish = g.limit()
		token.Text = g.text.add(g.piece(token.ID), g.finish != 0)
	}
	if g.text.stopped != "" {
		g.finish = FinishStop
	}
	if token.Finish = g.finish; g.finish == 0 {
		g.extend(token.ID)
		g.guess(token.ID)
	}
	g.publish(token)
	return nil
}

func (g *generation) piece(token int32) string {
	if slices.Contains(g.spell, token) {
		return g.engine.vocabulary.Spelling(token)
	}
	return g.engine.vocabulary.Piece(token)
}

// limit returns the limit that the reply has reached, or zero.
func (g *generation) limit() Finish {
	switch {
	case g.generated == g.maxTokens:
		return FinishLength
	case g.prompt+g.generated >= g.engine.context:
		return FinishContext
	}
	return 0
}

// guess looks ahead from a new token, short of the last one that the limits
// allow, whose logits nobody wants.
func (g *generation) guess(token int32) {
	if g.index == nil {
		return
	}
	left := g.engine.context - len(g.tokens)
	if g.maxTokens >= 0 {
		left = min(left, g.maxTokens-g.generated)
	}
	g.index.Add(token)
	g.guesses = g.index.Guesses(g.guesses, min(left-1, MaxDraft))
}

func (g *generation) choose(logits []float32) (Token, error) {
	if g.probabilities <= 0 {
		id, err := g.sampler.Sample(logits, g.tokens, &g.sampling, g.constraint)
		return Token{ID: id}, err
	}
	top, logSum, err := sample.Top(logits, g.probabilities)
	if err != nil {
		return Token{}, err
	}
	g.scratch = append(g.scratch[:0], logits...)
	id, err := g.sampler.Sample(g.scratch, g.tokens, &g.sampling, g.constraint)
	return Token{ID: id, LogProbability: float32(float64(logits[id]) - logSum), Top: top}, err
}

// publish hands tokens and the timings so far to the reader.
func (g *generation) publish(tokens ...Token) {
	now := time.Now()
	if g.firstToken.IsZero() {
		g.firstToken = now
	}
	g.mail.post(func(n *news) {
		n.tokens = append(n.tokens, tokens...)
		n.progress = Progress{Done: g.prompt, Cached: g.cached, Total: g.prompt}
		n.timings = Timings{
			Cached: g.cached, Prompt: g.prompt - g.cached, Generated: g.generated,
			Drafted: g.drafted, Accepted: g.accepted,
			QueueTime:    g.started.Sub(g.arrived),
			PromptTime:   g.firstToken.Sub(g.started),
			GenerateTime: now.Sub(g.firstToken),
		}
	})
}

func (g *generation) end(err error) {
	g.mail.post(func(n *news) { n.ended, n.err, n.finish, n.stopString = true, err, g.finish, g.text.stopped })
}
