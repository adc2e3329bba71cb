package server

import (
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
)

// What the parts of a job count against the budget, in bytes.
const (
	replyBytes       = 4 << 10 // its request, parser and stop strings
	promptTokenBytes = 4
	biasBytes        = 48
	// A token is kept as an id by the engine, its lookup index and the result, and
	// its text by the engine, the result, the parser and a block. Each may have room for as much again.
	tokenBytes, textCopies = 24, 8
	// Until it is read, a token waits in the engine with its likeliest rivals.
	unreadTokenBytes, candidateBytes = 128, 8
	// Those are described for an answer, which holds them until it is whole.
	describedTokenBytes, describedCandidateBytes = 512, 96
	// encodedCopies allows for escapes, and for a buffer that doubles.
	encodedCopies = 4
)

// holdJob counts what a job takes before it generates anything.
func (m *Model) holdJob(j *job, compiled *grammar.Grammar, a *account) error {
	bytes := len(j.prompts)*j.choices*replyBytes + j.choices*len(j.prompts)*len(j.Sampling.Bias)*candidateBytes + len(j.Sampling.Bias)*biasBytes
	longest, top := 0, min(j.Probabilities, m.Tokenizer.Size())
	for _, prompt := range j.prompts {
		if len(prompt) > m.Engine.Context() {
			return nil // for the engine to refuse by its proper name
		}
		bytes += len(prompt) * promptTokenBytes
		if j.scorePrompts {
			bytes += j.choices * len(prompt) * (unreadTokenBytes + top*candidateBytes)
		}
		longest = max(longest, m.echoBytes(j, prompt, top))
	}
	if j.turn != nil {
		var tools int
		compiled, tools = j.turn.Grammar()
		bytes += tools
	}
	if compiled != nil {
		if err := a.share(compiled); err != nil {
			return err
		}
	}
	return a.hold(bytes + longest)
}

// echoBytes is what it takes to give a raw prompt back, which answers do one at a time.
func (m *Model) echoBytes(j *job, prompt []int32, top int) (bytes int) {
	if j.turn != nil {
		return 0
	}
	if j.scorePrompts {
		bytes = len(prompt) * (describedTokenBytes + top*describedCandidateBytes)
	}
	return bytes + m.spelledBytes(prompt)*encodedCopies
}

func (m *Model) spelledBytes(tokens []int32) (bytes int) {
	for _, token := range tokens {
		bytes += len(m.Tokenizer.Spelling(token))
	}
	return bytes
}

// tokenCost returns what a reply's token takes until it is read, and from then on.
func (j *job) tokenCost(token engine.Token) (unread, kept int) {
	unread, kept = unreadTokenBytes+len(token.Top)*candidateBytes, tokenBytes+len(token.Text)*textCopies
	if described := describedTokenBytes + len(token.Top)*describedCandidateBytes; j.Probabilities > 0 && !j.stream {
		kept += described
	} else if len(token.Top) > usualProbabilities {
		unread += described
	}
	return unread, kept
}
