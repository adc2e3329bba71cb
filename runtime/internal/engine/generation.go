package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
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

// A generation samples a sequence's next token from each row of logits. What it
// needs for that is made when its prompt is done, since hundreds may be waiting.
type generation struct {
	sequence
	engine  *Engine
	request Request
	index   *lookup.Index // nil without speculation

	sampler    sample.Sampler
	biases     int     // the request's and the model's; those after them put off the end
	scores     []Token // of the prompt, if it is scored
	text       replyText
	firstToken time.Time
	finish     Finish
	scratch    []float32
	mail       mailbox
}

// newGeneration takes a request whose slices nobody changes any more.
func (e *Engine) newGeneration(r Request, ready chan<- struct{}) *generation {
	g := &generation{
		engine:  e,
		request: r,
		sampler: sample.Sampler{Vocabulary: e.vocabulary},
		text:    newReplyText(r.Stop),
		mail:    mailbox{ready: ready},
	}
	g.request.MaxTokens, g.text.minIndent = r.MostTokens(), r.MinIndent
	g.sequence = sequence{
		tokens: slices.Clip(r.Prompt), prompt: len(r.Prompt), wanted: len(r.Prompt) - 1,
		accept: g.next, onEnd: g.end, reuse: !r.NoCache, share: math.MaxInt,
	}
	g.marks = []int{g.prompt - templateTokens}
	if g.prompt >= documentTokens {
		g.marks = append(g.marks, g.prompt-questionTokens)
	}
	if r.Scored != nil {
		g.request.Probabilities = max(r.Probabilities, 1)
		if g.reuse {
			g.scores = e.scores.find(r.Prompt, g.request.Probabilities)
		}
		g.wanted = len(g.scores)
	}
	if r.Progress != nil {
		g.onProgress = func(p Progress) { g.mail.post(func(n *news) { n.progress = p }) }
	}
	if !r.Sampling.Seeded() {
		g.request.Sampling.Seed = rand.Int64()
	}
	return g
}

// begin follows the prompt.
func (g *generation) begin() {
	e, r := g.engine, &g.request
	g.firstToken = time.Now()
	if r.Scored != nil {
		e.scores.add(scoredPrompt{r.Prompt, g.scores, r.Probabilities})
		g.mail.post(func(n *news) { n.scored, n.scores = true, g.scores })
	}
	if e.options.Speculate && !r.NoDraft {
		g.index, g.record = lookup.New(r.Prompt), newRecord()
	}
	biases := slices.Concat(r.Sampling.Bias, e.suppressed)
	if r.IgnoreEOS {
		biases = append(biases, e.endings()...)
	}
	g.biases = len(biases)
	if r.MinTokens > 0 {
		biases = append(biases, e.endings()...)
		for _, token := range r.StopTokens {
			biases = append(biases, sample.Bias{Token: token, Add: sample.LastResort})
		}
	}
	r.Sampling.Bias = biases
}

func (g *generation) next(position int, logits []float32) error {
	r := &g.request
	logits = logits[:g.engine.tokens]
	if position+1 < g.prompt {
		token, err := score(logits, g.tokens[position+1], r.Probabilities)
		g.scores = append(g.scores, token)
		return err
	}
	if g.generated == 0 {
		g.begin()
	}
	if g.finish = g.limit(); g.finish != 0 {
		g.publish() // no token was asked for, or the prompt fills the context
		return nil
	}
	if g.generated == r.MinTokens {
		r.Sampling.Bias = r.Sampling.Bias[:g.biases]
	}
	token, err := g.choose(logits)
	if err == nil {
		err = g.add(&token)
	}
	if err == nil && r.Meter != nil {
		err = r.Meter(token)
	}
	if err != nil {
		g.finish = 0
		return err
	}
	if token.Finish = g.finish; g.finish == 0 {
		g.extend(token.ID)
		g.guess(token.ID)
	}
	g.publish(token)
	return nil
}

// add gives a token its text, and finds whether the reply ends with it.
func (g *generation) add(token *Token) error {
	r := &g.request
	ends := g.engine.vocabulary.IsEndOfGeneration(token.ID) || slices.Contains(r.StopTokens, token.ID)
	if r.Constraint != nil && !ends {
		if err := r.Constraint.Accept(token.ID); err != nil {
			return invalid("%v", err)
		}
	}
	g.generated++
	g.text.unstoppable = g.generated <= r.MinTokens
	if ends {
		g.finish = FinishEnd
		token.Text = g.text.add("", true)
	} else {
		piece := g.piece(token.ID)
		g.finish = g.limit()
		if r.TimeLimit > 0 && strings.Contains(piece, "\n") && time.Since(g.firstToken) > r.TimeLimit {
			g.finish = FinishLength
		}
		token.Text = g.text.add(piece, g.finish != 0)
	}
	if g.text.stopped != "" {
		g.finish = FinishStop
	} else if g.text.outdented {
		g.finish = FinishLength
	}
	return nil
}

func (g *generation) piece(token int32) string {
	if slices.Contains(g.request.Spell, token) {
		return g.engine.vocabulary.Spelling(token)
	}
	return g.engine.vocabulary.Piece(token)
}

// limit returns the limit that the reply has reached, or zero.
func (g *generation) limit() Finish {
	switch {
	case g.generated == g.request.MaxTokens:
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
	if g.request.MaxTokens >= 0 {
		left = min(left, g.request.MaxTokens-g.generated)
	}
	g.index.Add(token)
	g.mostGuesses = min(left-1, MaxDraft)
	g.guesses = g.index.Guesses(g.guesses, g.mostGuesses)
	if d := g.engine.options.Drafter; d != nil {
		g.record.learn(token, d.Common)
	}
}

func (g *generation) choose(logits []float32) (Token, error) {
	r := &g.request
	if r.Probabilities <= 0 || r.AfterSampling {
		chosen, top, err := g.sampler.SampleAmong(logits, g.tokens, &r.Sampling, r.Constraint, r.Probabilities)
		if top == nil {
			return Token{ID: chosen.Token}, err
		}
		return Token{ID: chosen.Token, LogProbability: chosen.Score, Top: top}, err
	}
	g.scratch = append(g.scratch[:0], logits...)
	id, err := g.sampler.Sample(g.scratch, g.tokens, &r.Sampling, r.Constraint)
	if err != nil {
		return Token{}, err
	}
	return score(logits, id, r.Probabilities)
}

// publish hands tokens and the timings so far to the reader.
func (g *generation) publish(tokens ...Token) {
	now := time.Now()
	if g.generated <= 1 {
		g.firstToken = now // which came with the prompt
	}
	g.mail.post(func(n *news) {
		n.tokens = append(n.tokens, tokens...)
		n.progress = Progress{Done: g.prompt, Cached: g.cached, Total: g.prompt, Elapsed: g.firstToken.Sub(g.started)}
		n.timings = Timings{
			Cached: g.cached, Prompt: g.prompt - g.cached, Generated: g.generated,
			Drafted: g.drafted, Accepted: g.accepted,
			QueueTime:    g.started.Sub(g.arrived),
			PromptTime:   g.firstToken.Sub(g.started),
			GenerateTime: now.Sub(g.firstToken),
		}
	})
}

// end lets go of the reply's working memory, since its reader may be slow, or waiting for others.
func (g *generation) end(err error) {
	g.tokens, g.index, g.scratch, g.request = nil, nil, nil, Request{}
	g.trail = trail{}
	g.mail.post(func(n *news) { n.ended, n.err, n.finish, n.stopString = true, err, g.finish, g.text.stopped })
}
