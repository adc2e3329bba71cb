package grammar

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

type bitSet []uint64

func newBitSet(size int) bitSet { return make(bitSet, (size+63)/64) }

func (s bitSet) has(id int32) bool { return s[id/64]>>(id%64)&1 != 0 }
func (s bitSet) set(id int32)      { s[id/64] |= 1 << (id % 64) }
func (s bitSet) unset(id int32)    { s[id/64] &^= 1 << (id % 64) }

// A trie holds the pieces of tokens in preorder, so a walk is one pass over memory.
type trie struct {
	nodes []trieNode
	depth int
}

type trieNode struct {
	end   int32 // of its subtree
	token int32 // that ends here, or -1
	depth uint16
	b     byte
}

type piece struct {
	text string
	id   int32
}

func newTrie(pieces []piece) *trie {
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.text, b.text) })
	t := &trie{}
	var path []int // from the root to the last node
	previous := ""
	closeTo := func(depth int) {
		for _, i := range path[depth:] {
			t.nodes[i].end = int32(len(t.nodes))
		}
		path = path[:depth]
	}
	for _, p := range pieces {
		// The last byte is never shared, which gives a second token of the same piece its own leaf.
		shared := 0
		for shared < min(len(previous), len(p.text)-1) && previous[shared] == p.text[shared] {
			shared++
		}
		closeTo(shared)
		for depth := shared; depth < len(p.text); depth++ {
			path = append(path, len(t.nodes))
			t.nodes = append(t.nodes, trieNode{token: -1, depth: uint16(depth), b: p.text[depth]})
		}
		t.nodes[len(t.nodes)-1].token = p.id
		t.depth, previous = max(t.depth, len(p.text)), p.text
	}
	closeTo(0)
	return t
}

// mark adds to mask the tokens that m can read from s.
func (t *trie) mark(m *machine, s *state, mask bitSet) {
	states := make([]*state, t.depth+1)
	states[0] = s
	for i := 0; i < len(t.nodes); {
		n := &t.nodes[i]
		next := m.step(states[n.depth], n.b)
		if next == m.dead {
			i = int(n.end)
			continue
		}
		if n.token >= 0 {
			mask.set(n.token)
		}
		states[n.depth+1] = next
		i++
	}
}

// Nearly all tokens are a few plain characters, which a state within free text
// or a string takes whatever they are. Proving that once spares most of the walk.
const maxPlainLength = 12

var plainRunes = newSet(span{0, 0x1F}, span{'"', '"'}, span{'\\', '\\'}, span{'<', '<'}).complement()

func isPlain(text string) bool {
	for _, r := range text {
		if !plainRunes.has(r) {
			return false
		}
	}
	return utf8.ValidString(text) && utf8.RuneCountInString(text) <= maxPlainLength
}

// takesPlain reports whether m can read every plain token from s.
func (m *machine) takesPlain(s *state) bool {
	const mostStates = 4 * maxPlainLength // beyond which the walk is as quick
	reached := []*state{s}
	for length, done := 0, 0; length < maxPlainLength && done < len(reached); length++ {
		from := reached[done:]
		done = len(reached)
		for _, sp := range plainRunes {
			encodings(sp.lo, sp.hi, func(first, last []byte) {
				if !slices.Contains(reached, m.dead) && len(reached) <= mostStates {
					reached = m.stepAll(reached, from, first, last)
				}
			})
		}
		if slices.Contains(reached, m.dead) || len(reached) > mostStates {
			return false
		}
	}
	return true
}

// stepAll adds to reached the states that some byte string between first and last leads to.
func (m *machine) stepAll(reached, from []*state, first, last []byte) []*state {
	for i := range first {
		var to []*state
		if i == len(first)-1 {
			to = reached
		}
		for _, s := range from {
			for b := int(first[i]); b <= int(last[i]); b++ {
				if b > int(first[i]) && m.classOf[b] == m.classOf[b-1] {
					continue
				}
				if next := m.step(s, byte(b)); !slices.Contains(to, next) {
					to = append(to, next)
				}
			}
		}
		from = to
	}
	return from
}
