package engine

import (
	"math"
	"slices"
	"sync"

	"mkbundle/runtime/internal/kv"
	"mkbundle/runtime/internal/sample"
)

// score returns a token with its log-probability under a row of logits, and the n likeliest.
func score(logits []float32, id int32, n int) (Token, error) {
	top, logSum, err := sample.Top(logits, n)
	return Token{ID: id, LogProbability: float32(max(float64(logits[id])-logSum, -math.MaxFloat32)), Top: top}, err
}

// The score cache holds at most this many prompts and bytes.
const maxScoredPrompts, maxScoreBytes = 32, 4 << 20

// A scoreCache keeps the log-probabilities of recent prompts. The KV cache has
// no logits, so a prompt that is scored can reuse only the prefix that is here too.
type scoreCache struct {
	mutex  sync.Mutex
	recent []scoredPrompt // the latest first
}

type scoredPrompt struct {
	tokens []int32
	scores []Token // of each token but the first
	top    int
}

// find returns the longest known start of a prompt's scores, which the caller must not change.
func (c *scoreCache) find(prompt []int32, top int) (scores []Token) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, known := range c.recent {
		if count := kv.CommonPrefix(known.tokens, prompt) - 1; known.top == top && count > len(scores) {
			scores = known.scores[:count:count]
		}
	}
	return scores
}

func (c *scoreCache) add(p scoredPrompt) {
	const tokenBytes, candidateBytes = 64, 8
	c.mutex.Lock()
	defer c.mutex.Unlock()
	bytes := 0
	c.recent = slices.DeleteFunc(slices.Insert(c.recent, 0, p), func(p scoredPrompt) bool {
		bytes += max(len(p.scores)*(tokenBytes+p.top*candidateBytes), maxScoreBytes/maxScoredPrompts)
		return bytes > maxScoreBytes
	})
}
