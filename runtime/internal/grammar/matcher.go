package grammar

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"mkbundle/runtime/internal/tokenizer"
)

// A Grammar is safe for concurrent use, and its replies share what it has learned.
type Grammar struct {
	key        [sha256.Size]byte
	vocabulary *Vocabulary
	tokenizer  *tokenizer.Tokenizer
	index      *index
	first      *state
	size       int
	learned    atomic.Int64 // the machine's bytes, as the cache last heard

	mutex   sync.Mutex
	machine *machine
}

// A Matcher follows one reply. It is a sample.Constraint.
type Matcher struct {
	grammar *Grammar
	state   *state
	credit  int   // of work
	err     error // once set, Accept reports it
}

// Start returns a matcher for a new reply.
func (g *Grammar) Start() *Matcher { return &Matcher{grammar: g, state: g.first, credit: maxWork} }

// Grammar returns the grammar that m follows.
func (m *Matcher) Grammar() *Grammar { return m.grammar }

// Clone returns a matcher that goes on from the same place on its own.
func (m *Matcher) Clone() *Matcher {
	clone := *m
	return &clone
}

// use runs f with the machine to itself, and reports whether the result holds.
func (m *Matcher) use(f func(g *Grammar)) bool {
	if m.err != nil {
		return false
	}
	g := m.grammar
	g.mutex.Lock()
	g.machine.begin(m.credit)
	if f(g); g.machine.exhausted() {
		m.err = errAmbiguous
	}
	m.credit -= g.machine.work
	g.machine.dropScratch()
	bytes := int64(g.machine.bytes)
	g.mutex.Unlock()
	if change := bytes - g.learned.Load(); max(change, -change) >= reportBytes {
		g.learned.Store(bytes)
		g.touch()
	}
	return m.err == nil
}

// Allows reports whether a token may come next.
func (m *Matcher) Allows(token int32) (allowed bool) {
	if token < 0 || int(token) >= m.grammar.tokenizer.Size() {
		return false
	}
	return m.use(func(g *Grammar) { allowed = g.allows(m.state, token) }) && allowed
}

// Mask sets the logit of each token that may not come next to -Inf.
func (m *Matcher) Mask(logits []float32) {
	var mask bitSet
	if m.use(func(g *Grammar) { mask = g.mask(m.state) }) && !slices.ContainsFunc(mask, func(word uint64) bool { return word != 0 }) {
		m.err = errors.New("the grammar calls for text that the model has no token for")
	}
	if m.err != nil {
		mask = m.grammar.index.plainMask // none of which ends the reply, so Accept gets to report the error
	}
	refused := float32(math.Inf(-1))
	for i := 0; i < len(logits); i += 64 {
		block := logits[i:min(i+64, len(logits))]
		if i/64 >= len(mask) || mask[i/64] == 0 {
			for j := range block {
				block[j] = refused
			}
			continue
		}
		for word := ^mask[i/64]; bits.TrailingZeros64(word) < len(block); word &= word - 1 {
			block[bits.TrailingZeros64(word)] = refused
		}
	}
}

// Accept moves past an allowed token that does not end the reply.
func (m *Matcher) Accept(token int32) error {
	return m.move(m.grammar.tokenizer.Spelling(token), func(g *Grammar) *state { return g.after(m.state, token) })
}

// AcceptText moves past text that the reply already has.
func (m *Matcher) AcceptText(text string) error {
	return m.move(text, func(g *Grammar) *state { return g.afterText(m.state, text) })
}

func (m *Matcher) move(text string, next func(*Grammar) *state) error {
	m.credit = min(m.credit+workPerToken, maxWork)
	if m.use(func(g *Grammar) { m.state = next(g) }) && len(m.state.threads) == 0 {
		m.err = fmt.Errorf("the grammar does not allow %.60q here", text)
	}
	return m.err
}

func (g *Grammar) allows(s *state, token int32) bool {
	switch {
	case s.mask != nil:
		return s.mask.has(token)
	case g.tokenizer.IsEndOfGeneration(token):
		return s.accepts || g.afterWhole(s, token).accepts
	}
	return g.after(s, token) != g.machine.dead
}

// after returns the state after a token, read both as text and whole.
func (g *Grammar) after(s *state, token int32) *state {
	m := g.machine
	whole, text := g.afterWhole(s, token), m.dead
	if piece := g.tokenizer.Piece(token); piece != "" && !m.named.has(token) {
		text = g.afterText(s, piece)
	}
	if whole == m.dead {
		return text
	}
	return m.state(slices.Concat(whole.threads, text.threads))
}

func (g *Grammar) afterText(s *state, text string) *state {
	for i := 0; i < len(text) && s != g.machine.dead; i++ {
		s = g.machine.step(s, text[i])
	}
	return s
}

func (g *Grammar) afterWhole(s *state, token int32) *state {
	m := g.machine
	if len(m.tokens) == 0 {
		return m.dead
	}
	m.work += len(s.threads) / 8
	for _, t := range s.threads {
		if n := &m.nodes[t.node]; n.op == opToken && g.matches(m.tokens[n.other], token) {
			m.todo = append(m.todo, thread{node: n.next, frame: t.frame})
		}
	}
	return m.close()
}

// matches keeps "any other token" to those that are text: a reply has no use for padding or turn markers.
func (g *Grammar) matches(set *tokenSet, token int32) bool {
	return set.has(token) && (!set.negated || g.tokenizer.Piece(token) != "" && !g.tokenizer.IsEndOfGeneration(token))
}

func (g *Grammar) mask(s *state) bitSet {
	if s.mask != nil {
		return s.mask
	}
	m, mask := g.machine, newBitSet(g.tokenizer.Size())
	if m.takesPlain(s) {
		copy(mask, g.index.plainMask)
	} else {
		g.index.plain.mark(m, s, mask)
	}
	g.index.rest.mark(m, s, mask)
	for _, named := range m.named {
		for id := named.lo; id <= named.hi; id++ {
			mask.unset(id)
		}
	}
	for _, t := range s.threads {
		if n := &m.nodes[t.node]; n.op == opToken && !m.exhausted() {
			g.markWhole(m.tokens[n.other], mask)
		}
	}
	for _, id := range g.tokenizer.EndOfGeneration() {
		if mask.unset(id); g.allows(s, id) {
			mask.set(id)
		}
	}
	if m.bytes > maxCacheBytes {
		m.forget()
	}
	if !m.exhausted() {
		s.mask, m.bytes = mask, m.bytes+8*len(mask)
	}
	return mask
}

func (g *Grammar) markWhole(set *tokenSet, mask bitSet) {
	spans := set.ids
	if set.negated {
		spans = runeSet{{0, rune(g.tokenizer.Size() - 1)}}
	}
	for _, s := range spans {
		g.machine.work += int(s.hi-s.lo) / 8
		for id := s.lo; id <= s.hi; id++ {
			if g.matches(set, id) {
				mask.set(id)
			}
		}
	}
}
