package engine

// MaxDraft is the most guesses at one reply that a batch checks.
const MaxDraft = 15

// chooseDrafts adds rows that check guesses, the likeliest first, for as long as
// each raises the tokens that the whole batch is expected to yield in a second.
// A batch with prompt rows is busy enough, and gets none.
func (s *scheduler) chooseDrafts() {
	for _, q := range s.order {
		if !q.replying() || q.rows > 1 {
			return
		}
	}
	tokens := float64(len(s.order))
	rows := tokens
	for range min(s.limits.Rows, s.limits.Outputs) - len(s.order) {
		q := s.likeliestGuess()
		if q == nil {
			return
		}
		chance, more := q.guesses[q.draft].Chance, 1.0
		if s.pool.Recurrent() {
			more += q.replayRisk()
		}
		pays := (tokens+chance)/s.pace.cost(rows+more) > tokens/s.pace.cost(rows)
		if !pays || !q.cache.Reserve(len(q.tokens)+q.draft+1) {
			return
		}
		q.draft++
		tokens, rows = tokens+chance, rows+more
	}
}

// likeliestGuess returns the sequence with the best guess that is not yet drafted, or nil.
func (s *scheduler) likeliestGuess() (best *sequence) {
	for _, q := range s.order {
		open := q.draft < len(q.guesses) && q.draft+1 < q.cache.MaxRows() && q.outputs() > 0
		if open && (best == nil || q.guesses[q.draft].Chance > best.guesses[best.draft].Chance) {
			best = q
		}
	}
	return best
}

// replayRisk returns the rows that the next guess is expected to cost a recurrent
// model later: if it is the first wrong one, those before it are computed again.
func (q *sequence) replayRisk() float64 {
	reached := 1.0
	if q.draft > 0 {
		reached = q.guesses[q.draft-1].Chance
	}
	return (reached - q.guesses[q.draft].Chance) * float64(q.draft+1)
}
