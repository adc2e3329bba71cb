package server

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
)

// A reply is one continuation of one prompt. Streamed and whole answers are both
// worded from its blocks, which is why they agree.
type reply struct {
	// Result is set when all replies have ended; only some Timings are known before.
	engine.Result
	index  int // among the job's replies
	choice int // among those to the same prompt
	prompt []int32

	parser        *chat.Parser // nil for raw text
	blocks        []*block
	generated     int
	reasoned      int // tokens that ended in a block of reasoning
	stepped       bool
	firstToken    time.Time
	probabilities []tokenProbability // kept only for a whole answer
	promptScores  []engine.Token     // of its prompt's tokens but the first, if the job scores them
}

type blockKind int

const (
	textBlock blockKind = iota
	reasoningBlock
	callBlock
)

// A block is a stretch of a reply that is of one kind.
type block struct {
	kind  blockKind
	index int             // in the reply
	text  strings.Builder // of a call, its arguments as JSON

	call     int // a call's number in the reply
	id, name string
}

// A piece is what a block gains at once.
type piece struct {
	*block
	added string
	opens bool // it is the block's first, so the block before is complete
}

// A step is what a reply gains with one token, or at its end.
type step struct {
	first         bool
	token         *engine.Token // nil at the end
	pieces        []piece
	probabilities []tokenProbability
	timings       *timings // so far, if the job wants them with each token
}

func (r *reply) add(token engine.Token) step {
	r.generated++
	if r.parser == nil {
		return r.step(&token, nil)
	}
	s := r.step(&token, r.parser.Add(token.Text))
	if last := r.lastBlock(); last != nil && last.kind == reasoningBlock {
		r.reasoned++
	}
	return s
}

// timingsSoFar follows each token, and times them as they are read.
func (r *reply) timingsSoFar() *timings {
	r.firstToken = cmp.Or(r.firstToken, time.Now())
	r.Timings.Generated, r.Timings.GenerateTime = r.generated, time.Since(r.firstToken)
	return describeTimings(r.Timings)
}

// finish returns what the parser was still holding back.
func (r *reply) finish() step {
	if r.parser == nil {
		return r.step(nil, nil)
	}
	return r.step(nil, r.parser.Finish())
}

func (r *reply) step(token *engine.Token, deltas []chat.Delta) step {
	s := step{first: !r.stepped, token: token}
	r.stepped = true
	for _, delta := range deltas {
		s.pieces = append(s.pieces, r.extend(delta))
	}
	return s
}

// extend adds a delta to the last block, or to a new one if it is of another kind.
func (r *reply) extend(delta chat.Delta) piece {
	p := piece{block: &block{kind: textBlock, index: len(r.blocks)}, added: delta.Content, opens: true}
	if delta.Reasoning != "" {
		p.kind, p.added = reasoningBlock, delta.Reasoning
	} else if call := delta.Call; call != nil {
		p.kind, p.added, p.call, p.id, p.name = callBlock, call.Arguments, call.Index, call.ID, call.Name
	}
	if last := r.lastBlock(); last != nil && last.kind == p.kind && last.call == p.call {
		p.block, p.opens = last, false
	} else {
		r.blocks = append(r.blocks, p.block)
	}
	p.text.WriteString(p.added)
	return p
}

func (r *reply) lastBlock() *block {
	if len(r.blocks) == 0 {
		return nil
	}
	return r.blocks[len(r.blocks)-1]
}

// joined returns the text of all blocks of a kind.
func (r *reply) joined(kind blockKind) string {
	var text strings.Builder
	for _, b := range r.blocks {
		if b.kind == kind {
			text.WriteString(b.text.String())
		}
	}
	return text.String()
}

// wasCut reports that a limit ended the reply, where the model would have gone on.
func (r *reply) wasCut() bool {
	return r.Finish == engine.FinishLength || r.Finish == engine.FinishContext
}

// callsTools reports whether the reply ends in a whole call. A stop string can cut one short.
func (r *reply) callsTools() bool {
	last := r.lastBlock()
	return last != nil && last.kind == callBlock && json.Valid([]byte(last.text.String()))
}

// usage is what a request cost. A prompt counts once, however many replies it has.
type usage struct {
	prompt, cached, generated           int
	queueTime, promptTime, generateTime time.Duration
}

func usageOf(replies []*reply) usage {
	var u usage
	for _, r := range replies {
		t := r.Timings
		if r.choice == 0 && t.Cached+t.Prompt > 0 {
			u.prompt += len(r.prompt)
			u.cached += t.Cached
			u.promptTime += t.PromptTime
		}
		u.generated += t.Generated
		u.generateTime += t.GenerateTime
	}
	u.queueTime = replies[0].Timings.QueueTime
	return u
}
