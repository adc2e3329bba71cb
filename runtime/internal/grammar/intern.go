package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

func (m *machine) frame(callers []thread) *frame {
	callers = m.canonical(callers)
	f := m.frames[string(m.key)]
	if f == nil {
		m.lastID++
		f = &frame{id: m.lastID, callers: callers}
		m.frames[string(m.key)] = f
		m.bytes += 96 + 16*len(callers) + len(m.key)
	}
	return f
}

func (m *machine) state(threads []thread) *state {
	threads = m.canonical(threads)
	s := m.states[string(m.key)]
	if s == nil {
		s = &state{threads: slices.Clone(threads), next: make([]*state, m.classes)}
		s.accepts = len(threads) > 0 && threads[0].node == acceptNode
		m.states[string(m.key)] = s
		m.bytes += 128 + 16*len(threads) + 8*m.classes + len(m.key)
		m.work += m.classes / 8 // so that the budget bounds memory too
	}
	return s
}

// canonical sorts threads, drops those that add nothing, and leaves their key in m.key.
func (m *machine) canonical(threads []thread) []thread {
	slices.SortFunc(threads, func(a, b thread) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.count, b.count), cmp.Compare(a.frame.id, b.frame.id))
	})
	threads = m.prune(slices.Compact(threads))
	m.setKey(threads)
	return threads
}

func (m *machine) setKey(threads []thread) {
	m.key = m.key[:0]
	for _, t := range threads {
		m.key = binary.AppendUvarint(m.key, uint64(t.node))
		m.key = binary.AppendUvarint(m.key, uint64(t.count))
		m.key = binary.AppendUvarint(m.key, t.frame.id)
	}
}

// Pruning is only an economy, so it looks no further than this.
const (
	pruneRivals = 8
	pruneSteps  = 16
)

// prune drops the sorted threads that another covers. Without it, ([a-z]+ " "?){1,200}
// would keep a reading for every number of words that the letters could make.
func (m *machine) prune(threads []thread) []thread {
	kept, first := threads[:0], 0 // the first of those kept at this node
	for _, t := range threads {
		if first < len(kept) && kept[first].node != t.node {
			first = len(kept)
		}
		if rivals := kept[first:]; len(rivals) > 0 && len(rivals) <= pruneRivals {
			if slices.ContainsFunc(rivals, func(r thread) bool { return m.covers(r, t, m.work+pruneSteps) }) {
				continue
			}
			kept = kept[:first+len(slices.DeleteFunc(rivals, func(r thread) bool { return m.covers(t, r, m.work+pruneSteps) }))]
		}
		kept = append(kept, t)
	}
	return kept
}

// covers reports whether t is sure to accept all that u does. Past its minimum, a loop with fewer calls made does.
// It says no once the work has reached giveUpAt.
func (m *machine) covers(t, u thread, giveUpAt int) bool {
	m.work++
	if t.node != u.node || t.count > u.count || t.count < u.count && t.count < m.nodes[t.node].min {
		return false
	}
	if t.frame == u.frame {
		return true
	}
	if m.work >= giveUpAt || len(t.frame.callers) > pruneRivals {
		return false
	}
	for _, theirs := range u.frame.callers {
		if !slices.ContainsFunc(t.frame.callers, func(ours thread) bool { return m.covers(ours, theirs, giveUpAt) }) {
			return false
		}
	}
	return true
}
