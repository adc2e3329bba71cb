package chat

import (
	"slices"
	"sort"
)

// truncate prepares the longest end of a conversation whose prompt has at most r.MaxPrompt
// tokens, or else its shortest end. The whole is known not to fit.
func (f *Formatter) truncate(r Request, whole *Turn) (*Turn, error) {
	messages := pairResults(r.Messages)
	cuts := cutPoints(messages, r.MaxPrompt, &r.marks)
	best, bestErr := whole, error(nil)
	fits := false
	sort.Search(len(cuts), func(i int) bool {
		r.Messages = dropBefore(messages, cuts[i])
		t, err := f.prepare(r)
		fit := err != nil || len(t.Prompt) <= r.MaxPrompt
		if fit || !fits {
			best, bestErr, fits = t, err, fit
		}
		return fit
	})
	if bestErr != nil {
		return nil, bestErr
	}
	best.Truncated = len(best.Prompt) < len(whole.Prompt)
	return best, nil
}

// cutPoints returns where a truncated conversation may start. Apart from the last, they
// are at least stride bytes apart and do not move as it grows. So the same one serves
// for several turns, which then share their prefix in the cache.
func cutPoints(messages []Message, stride int, marks *Marks) (cuts []int) {
	bytes, last := 0, 0
	for i, m := range messages {
		if i > 0 && (m.Role == "user" || len(m.ToolCalls) > 0) {
			if last = i; bytes >= stride {
				cuts, bytes = append(cuts, i), 0
			}
		}
		if !m.isSystem() {
			bytes += m.Size() + stride*len(marks.find(m.Content)) // a picture may take much of the context
		}
	}
	if last > 0 && !slices.Contains(cuts, last) {
		cuts = append(cuts, last)
	}
	return cuts
}

// dropBefore keeps the system messages, and within a series of calls the user's message that led to them.
func dropBefore(messages []Message, cut int) (kept []Message) {
	question := cut
	for question >= 0 && messages[question].Role != "user" {
		question--
	}
	for i, m := range messages {
		if i >= cut || i == question || m.isSystem() {
			kept = append(kept, m)
		}
	}
	return kept
}
