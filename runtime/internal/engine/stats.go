package engine

import "slices"

// Stats describe an engine as it was at the start or the end of its last batch.
type Stats struct {
	// Parallel is how many requests can run at once.
	Parallel, Waiting int
	Running           []RunningStats
	// Of all Pages, LivePages belong to running requests, and CachedPages hold
	// what ended ones have left for reuse.
	Pages, LivePages, CachedPages int

	// The rest are totals since the start. PromptTokens were computed and
	// CachedTokens reused; AcceptedTokens are the DraftedTokens that were right.
	Steps, Preemptions                          int64
	PromptTokens, CachedTokens, GeneratedTokens int64
	DraftedTokens, AcceptedTokens               int64
}

// RunningStats count the tokens of one running request.
type RunningStats struct {
	Prompt, Computed, Generated int
}

// Stats never waits for a batch.
func (e *Engine) Stats() Stats {
	u := e.queue
	u.mutex.Lock()
	defer u.mutex.Unlock()
	stats := u.stats
	stats.Running = slices.Clone(stats.Running)
	stats.Waiting += countReplies(u.arrived)
	return stats
}

func (u *queue) publish(stats *Stats) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	running := append(u.stats.Running[:0], stats.Running...)
	u.stats = *stats
	u.stats.Running = running
}

// report publishes the statistics, and only then tells the sequences that have
// ended, so that whoever is told finds the request's pages free and its tokens counted.
func (s *scheduler) report() {
	t := &s.stats
	t.Waiting, t.Running = countReplies(s.waiting)+countReplies(s.running)-len(s.running), t.Running[:0]
	t.LivePages, t.CachedPages = t.Pages-s.pool.Available(), s.pool.Idle()
	for _, q := range s.running {
		t.Running = append(t.Running, RunningStats{Prompt: q.prompt, Computed: q.cache.Length, Generated: q.generated})
	}
	s.publish(t)
	for _, q := range s.ended {
		q.onEnd(q.err)
	}
	s.ended = slices.Delete(s.ended, 0, len(s.ended))
}
