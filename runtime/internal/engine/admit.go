package engine

import (
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/kv"
)

func (s *scheduler) enqueue(sequences ...*sequence) {
	for _, q := range sequences {
		s.tickets++
		q.ticket = s.tickets
	}
	s.waiting = append(s.waiting, sequences...)
}

// elders returns the sequences of a list that arrived before q.
func elders(list []*sequence, q *sequence) []*sequence {
	count, _ := slices.BinarySearchFunc(list, q, func(a, b *sequence) int { return a.ticket - b.ticket })
	return list[:count]
}

func insertByAge(list []*sequence, q *sequence) []*sequence {
	return slices.Insert(list, len(elders(list, q)), q)
}

func (s *scheduler) preemptYoungest() {
	last := len(s.running) - 1
	youngest := s.running[last]
	youngest.cache.Close()
	youngest.cache = nil
	s.running, s.waiting = slices.Delete(s.running, last, last+1), insertByAge(s.waiting, youngest)
	s.stats.Preemptions++
}

// admit starts waiting sequences in order. Smaller ones overtake one that lacks
// room, but cannot starve it: once its elders have left it room, they give way.
func (s *scheduler) admit() {
	overtaking := false
	for i := 0; i < len(s.waiting) && len(s.running) < s.options.Parallel; {
		q := s.waiting[i]
		switch {
		case overtaking && backend.PagesFor(len(q.tokens)) > s.pool.Available(), s.awaitPrefix(q), s.awaitRows(q):
			i++
		case !s.fitsWhole(q):
			return
		case s.open(q):
			s.waiting, s.running = slices.Delete(s.waiting, i, i+1), insertByAge(s.running, q)
		case !overtaking && s.onlyYoungerAreInTheWay(q):
			s.preemptYoungest()
		default:
			overtaking = true
			i++
		}
	}
}

// onlyYoungerAreInTheWay counts the pages that q's elders share once for each, so it errs towards waiting.
func (s *scheduler) onlyYoungerAreInTheWay(q *sequence) bool {
	older, pages := elders(s.running, q), backend.PagesFor(len(q.tokens))
	for _, r := range older {
		pages += backend.PagesFor(len(r.tokens)) + 1 // and one to grow into
	}
	return len(older) < len(s.running) && pages <= s.limits.Pages
}

func (s *scheduler) open(q *sequence) bool {
	claim := kv.Claim{Positions: len(q.tokens), Reuse: s.reusable(q), Share: q.share}
	if !s.options.Embeds {
		claim.Spare = len(s.running)
	}
	if q.cache = s.pool.Open(claim, &s.batch); q.cache == nil {
		return false
	}
	for _, mark := range q.marks {
		q.cache.Mark(mark)
	}
	q.trail = trail{known: q.cache.Length}
	q.leaveQueue()
	if !q.opened {
		q.opened, q.cached = true, q.cache.Length
		s.stats.CachedTokens += int64(q.cached)
		q.reportProgress()
	}
	return true
}

// fitsWhole reports whether the batch has room for q, if texts must run whole.
func (s *scheduler) fitsWhole(q *sequence) bool {
	if !s.options.Bidirectional {
		return true
	}
	rows := len(q.tokens)
	for _, r := range s.running {
		rows += len(r.tokens)
	}
	return rows <= min(s.limits.Rows, s.limits.Outputs)
}

// awaitPrefix reports whether a running sequence is about to compute a page or
// more that q can reuse, as when requests with one system prompt arrive together.
// If so, it asks that sequence for a checkpoint where the two part.
func (s *scheduler) awaitPrefix(q *sequence) bool {
	for _, r := range s.running {
		if r.replying() || !q.reuse {
			continue
		}
		common := kv.CommonPrefix(r.keys()[:min(r.prompt, r.share)], q.keys()[:q.wanted])
		if common > r.cache.Length && common >= s.pool.Reusable(s.reusable(q))+backend.PageTokens {
			r.cache.Mark(common)
			return true
		}
	}
	return false
}
