package engine

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"mkbundle/runtime/internal/sample"
)

// Generate continues a prompt. If emit is not nil, it is called with each token
// on the caller's goroutine; the engine never waits for it.
//
// An invalid request fails with a *ContextError or a *RequestError before
// anything runs. When ctx ends or emit fails, Generate returns at once with that
// error and the reply so far, and the request's pages are free by the next batch.
func (e *Engine) Generate(ctx context.Context, r Request, emit func(Token) error) (Result, error) {
	if err := e.check(&r); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	g := e.newGeneration(&r)
	if err := e.submit(ctx, &g.sequence); err != nil {
		return Result{}, err
	}

	var (
		result Result
		text   strings.Builder
		tokens []Token
	)
	for ended := false; !ended; {
		select {
		case <-g.ready:
		case <-g.done:
			ended = true
		case <-ctx.Done():
			return result, ctx.Err()
		}
		g.mutex.Lock()
		tokens, g.unread = g.unread, tokens[:0]
		result.Timings = g.timings
		g.mutex.Unlock()

		for _, token := range tokens {
			if err := ctx.Err(); err != nil {
				return result, err
			}
			text.WriteString(token.Text)
			result.Text, result.Tokens = text.String(), append(result.Tokens, token.ID)
			if emit == nil {
				continue
			}
			if err := emit(token); err != nil {
				return result, err
			}
		}
	}
	result.Finish, result.StopString = g.finish, g.text.stopped
	return result, g.err
}

// A generation samples a sequence's next token from each row of logits.
type generation struct {
	sequence
	engine        *Engine
	sampling      sample.Params
	probabilities int
	maxTokens     int
	text          replyText
	firstToken    time.Time
	finish        Finish
	scratch       []float32

	ready   chan struct{} // signalled when there are unread tokens
	mutex   sync.Mutex
	unread  []Token
	timings Timings
}

func (e *Engine) newGeneration(r *Request) *generation {
	g := &generation{
		engine:        e,
		sampling:      r.Sampling,
		probabilities: r.Probabilities,
		maxTokens:     r.MaxTokens,
		text:          newReplyText(r.Stop),
		ready:         make(chan struct{}, 1),
	}
	g.sequence = sequence{prompt: len(r.Prompt), accept: g.next, reuse: !r.NoCache, seeded: r.Sampling.Seeded(), share: math.MaxInt}
	g.extend(r.Prompt...)
	if !g.seeded {
		g.sampling.Seed = rand.Int64()
	}
	g.sampling.Bias = slices.Concat(r.Sampling.Bias, e.suppressed)
	if r.IgnoreEOS {
		g.sampling.Bias = append(g.sampling.Bias, e.endings()...)
	}
	return g
}

func (g *generation) next(_ int, logits []float32) error {
	generated := len(g.tokens) - g.prompt
	if g.finish = g.limit(generated); g.finish != 0 {
		g.publish(generated) // no token was asked for, or the prompt fills the context
		return nil
	}
	token, err := g.choose(logits[:g.engine.tokens])
	if err != nil {
		return err
	}
	generated++

	if g.engine.vocabulary.IsEndOfGeneration(token.ID) {
		g.finish = FinishEnd
		token.Text = g.text.add("", true)
	} else {
		g.finish = g.limit(generated)
		token.Text = g.text.add(g.engine.vocabulary.Piece(token.ID), g.finish != 0)
	}
	if g.text.stopped != "" {
		g.finish = FinishStop
	}
	if g.finish == 0 {
		g.extend(token.ID)
	}
	g.publish(generated, token)
	return nil
}

// limit returns the limit that a reply of that many tokens has reached, or zero.
func (g *generation) limit(generated int) Finish {
	switch {
	case generated == g.maxTokens:
		return FinishLength
	case g.prompt+generated >= g.engine.context:
		return FinishContext
	}
	return 0
}

func (g *generation) choose(logits []float32) (Token, error) {
	sampler := &g.engine.sampler
	if g.probabilities <= 0 {
		id, err := sampler.Sample(logits, g.tokens, &g.sampling)
		return Token{ID: id}, err
	}
	top, logSum, err := sample.Top(logits, g.probabilities)
	if err != nil {
		return Token{}, err
	}
	g.scratch = append(g.scratch[:0], logits...)
	id, err := sampler.Sample(g.scratch, g.tokens, &g.sampling)
	return Token{ID: id, LogProbability: float32(float64(logits[id]) - logSum), Top: top}, err
}

// publish hands tokens and the timings so far to the reader.
func (g *generation) publish(generated int, tokens ...Token) {
	now := time.Now()
	if g.firstToken.IsZero() {
		g.firstToken = now
	}
	g.mutex.Lock()
	g.unread = append(g.unread, tokens...)
	g.timings = Timings{
		Cached:       g.cached,
		Prompt:       g.prompt - g.cached,
		Generated:    generated,
		PromptTime:   g.firstToken.Sub(g.started),
		GenerateTime: now.Sub(g.firstToken),
	}
	g.mutex.Unlock()
	signal(g.ready)
}
