package engine

import (
	"fmt"
	"slices"
	"time"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/lookup"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
)

// A Drafter is passes of the runner's program that guess the next tokens.
type Drafter struct {
	model.Draft
	RunPass func(pass int, b *backend.Batch, in, out [][]float32) error
}

const (
	// firstDraftCost is what a step of the drafter is taken to cost until it is timed, as a share of the model's.
	firstDraftCost = 0.1
	// Beyond this share of rare tokens in a reply, the drafter computes all logits.
	manyRare = 0.2
)

// A drafter runs a Drafter. Its cache has the model's page numbers, so prefixes
// are shared in both alike. Where it holds anything else, guesses only get worse.
type drafter struct {
	*Drafter
	rows, tokens int // the most in a batch, and in the vocabulary
	// lag is how many of a sequence's tokens it waits for, to read them at once, while it does not guess.
	lag int
	// costs are those of a step, by its pass for logits, in the units of pace.cost.
	costs [model.DraftCommonLogits + 1]float64

	asked     []*sequence
	batch     backend.Batch
	positions []op.Position
	fed       [1][]float32
	out       [][]float32
	logits    [1][]float32
}

// A trail is how far the drafter has followed a sequence.
type trail struct {
	// known is the number of positions in the drafter's cache.
	known int
	// hidden has the rows to feed with the tokens from known on. It is nil until the model has given one.
	hidden []float32
	// next is the row to feed with the drafter's latest guess.
	next []float32
}

func newDrafter(d *Drafter, l backend.Limits, tokens int) *drafter {
	return &drafter{
		Drafter: d, rows: l.Rows, tokens: min(tokens, d.Vocab), lag: max(1, min(backend.PageTokens, l.Rows/l.Spans)),
		costs: [...]float64{model.DraftLogits: firstDraftCost, model.DraftCommonLogits: firstDraftCost}, out: make([][]float32, len(d.Widths)),
	}
}

func (d *drafter) passFor(sequences []*sequence) int {
	if d.Common == 0 || slices.ContainsFunc(sequences, func(q *sequence) bool { return q.record.rare.value > manyRare }) {
		return model.DraftLogits
	}
	return model.DraftCommonLogits
}

// rest follows that many steps. Without any, the costs sink, so that a slow moment does not end drafting for good.
func (d *drafter) rest(steps int) {
	for pass := range d.costs {
		if steps == 0 {
			d.costs[pass] *= 1 - 0.25/driftTokens
		}
	}
}

// follow takes note of what a batch has committed, with the model's hidden rows if the drafter is
// fed them. It reads the tokens that have waited long enough, and those of sequences that end.
func (d *drafter) follow(turns []turn, b *backend.Batch, hidden []float32) error {
	d.batch.Copies = b.Copies
	defer func() { d.batch.Copies = nil }()
	for i := range turns {
		t := &turns[i]
		hidden = d.note(t, hidden)
		waiting := t.cache.Length - t.trail.known
		if !d.Cached || waiting < d.lag && len(b.Copies) == 0 && !t.finished() {
			continue
		}
		for t.trail.known < t.cache.Length {
			d.addKnown(t.sequence, min(t.cache.Length-t.trail.known, d.rows-len(d.batch.Tokens)), 0)
			if len(d.batch.Tokens) == d.rows {
				if err := d.read(); err != nil {
					return err
				}
			}
		}
	}
	return d.read()
}

// note keeps a turn's committed hidden rows, and returns those of the later turns.
func (d *drafter) note(t *turn, hidden []float32) []float32 {
	trail, committed := &t.trail, t.cache.Length-t.span.Start
	if d.Hidden == 0 {
		trail.known = min(trail.known, t.cache.Length)
		return nil
	}
	if !d.Cached {
		if row := committed - 1 - (t.span.Rows - t.span.Outputs); row >= 0 {
			trail.hidden = append(trail.hidden[:0], hidden[row*d.Hidden:][:d.Hidden]...)
		}
		return hidden[t.span.Outputs*d.Hidden:]
	}
	if trail.hidden == nil {
		trail.hidden = make([]float32, d.Hidden) // The row before a cached prefix's end is gone.
	}
	trail.hidden = append(trail.hidden, hidden[:committed*d.Hidden]...)
	return hidden[t.span.Rows*d.Hidden:]
}

// ready reports whether the drafter has what it needs to guess for q.
func (d *drafter) ready(q *sequence) bool {
	return (d.Hidden == 0 || len(q.trail.hidden) > 0) && (!d.Cached || q.trail.known < len(q.tokens))
}

// addKnown adds to the batch the next tokens of q that the drafter's cache lacks.
func (d *drafter) addKnown(q *sequence, rows, outputs int) {
	trail := &q.trail
	d.add(q, trail.known, 0, outputs, trail.hidden[:rows*d.Hidden], q.tokens[trail.known:][:rows]...)
	trail.known, trail.hidden = trail.known+rows, slices.Delete(trail.hidden, 0, rows*d.Hidden)
	if len(trail.hidden) <= d.Hidden && cap(trail.hidden) > 2*d.lag*d.Hidden {
		trail.hidden = append([]float32{}, trail.hidden...) // A prompt's rows are many.
	}
}

// add adds a span, whose positions are ahead of its places by that much.
func (d *drafter) add(q *sequence, start, ahead, outputs int, fed []float32, tokens ...int32) {
	span, first := q.cache.Aside(start, len(tokens)), len(d.positions)
	for i, token := range tokens {
		if int(token) >= d.tokens { // A small model may lack the large one's last tokens.
			token = 0
		}
		d.batch.Tokens, d.positions = append(d.batch.Tokens, token), append(d.positions, q.position(start+ahead+i))
	}
	span.Outputs, span.Positions = outputs, d.positions[first:]
	d.batch.Spans, d.fed[0] = append(d.batch.Spans, span), append(d.fed[0], fed...)
}

// read runs the batch through the drafter's body, if it has any rows, and starts another.
func (d *drafter) read() error {
	defer d.empty()
	return d.run(model.DraftBody)
}

func (d *drafter) empty() {
	d.batch, d.positions, d.fed[0] = backend.Batch{Tokens: d.batch.Tokens[:0], Spans: d.batch.Spans[:0]}, d.positions[:0], d.fed[0][:0]
}

func (d *drafter) run(pass int) error {
	if len(d.batch.Tokens) == 0 {
		return nil
	}
	in, out, widths := d.fed[:min(d.Hidden, 1)], d.out, d.Widths
	if pass != model.DraftBody {
		in, out, widths = d.out[:1], d.logits[:], []int{d.logitsOf(pass)}
	}
	for i, width := range widths {
		out[i] = resize(out[i], d.batch.Outputs()*width)
	}
	if err := d.RunPass(pass, &d.batch, in, out); err != nil {
		return fmt.Errorf("running the drafter: %w", err)
	}
	return nil
}

func (d *drafter) logitsOf(pass int) int {
	if pass == model.DraftCommonLogits {
		return d.Common
	}
	return d.Vocab
}

// guess gives each sequence one more guess, after step others of the drafter's. oneRow is the unit of its cost, or zero.
func (d *drafter) guess(sequences []*sequence, step, pass int, oneRow time.Duration) error {
	defer d.empty()
	start := time.Now()
	for _, q := range sequences {
		d.addLatest(q, step)
	}
	if err := d.run(model.DraftBody); err != nil {
		return err
	}
	if err := d.run(pass); err != nil {
		return err
	}
	width := d.logitsOf(pass)
	for i, q := range sequences {
		token, chance := q.record.propose(step, d.logits[0][i*width:][:min(width, d.tokens)])
		q.guesses = append(q.guesses[:step], lookup.Guess{Token: token, Chance: q.reached(step) * chance})
		q.trail.next = append(q.trail.next[:0], d.out[len(d.out)-1][i*d.Hidden:][:d.Hidden]...)
	}
	if oneRow > 0 {
		// Page faults and other programs only ever add, so one step can raise the estimate just a little.
		cost := &d.costs[pass]
		*cost += (min(float64(time.Since(start))/float64(oneRow), 3**cost) - *cost) / 8
	}
	return nil
}

// addLatest adds the row that leads to the guess after step others.
func (d *drafter) addLatest(q *sequence, step int) {
	last := len(q.tokens) - 1
	switch {
	case step == 0 && d.Cached:
		d.addKnown(q, len(q.tokens)-q.trail.known, 1)
	case step == 0:
		d.add(q, last-1, 1, 1, q.trail.hidden, q.tokens[last])
	case d.Cached:
		d.add(q, last+step, 0, 1, q.trail.next, q.guesses[step-1].Token)
		if d.Hidden == 0 { // A head reads its right guesses again, with the model's hidden rows.
			q.trail.known++
		}
	default:
		d.add(q, last-1, 1, 1, q.trail.next, q.guesses[step-1].Token)
	}
}
