package engine

import (
	"time"
	"unicode/utf8"

	"mkbundle/runtime/internal/sample"
)

// The limits of one request.
const (
	MaxStops     = 64
	MaxStopBytes = 1024
)

// A Request asks for the continuation of a prompt.
type Request struct {
	Prompt []int32
	// Pieces are the prompt's images, in order.
	Pieces []Piece
	// MaxTokens caps the reply. If it is negative, only the context does.
	MaxTokens int
	// TokenCap, unless zero, is the operator's bound on MaxTokens.
	TokenCap int
	// With a seed in Sampling, the reply depends neither on other requests nor on
	// what is cached.
	Sampling sample.Params
	// Stop ends the reply before the first of these strings.
	Stop []string
	// StopTokens end the reply as the model's own ending does.
	StopTokens []int32
	// MinTokens puts off every ending and stop string until the reply has that many tokens.
	MinTokens int
	// MinIndent ends the reply at a line after its first that has fewer leading spaces and tabs.
	MinIndent int
	// TimeLimit, unless zero, ends the reply at the first newline that comes this long after its first token.
	TimeLimit time.Duration
	// IgnoreEOS chooses a token that ends the reply only if no other is allowed.
	IgnoreEOS bool
	// NoCache computes the whole prompt, whatever is cached.
	NoCache bool
	// Probabilities is how many of the likeliest tokens each Token lists.
	Probabilities int
	// AfterSampling takes a reply's probabilities from the distribution that it is drawn from.
	AfterSampling bool
	// Scored, unless nil, is given the probabilities of each of the prompt's tokens but the first,
	// which it must not change. It is called on the caller's goroutine, before the reply's first token.
	Scored func([]Token)
	// Constraint, unless nil, narrows each choice. It serves this one reply, which
	// fails with a *RequestError if it does.
	Constraint sample.Constraint
	// Spell lists control tokens that add their spelling to the text, and not nothing.
	Spell []int32
	// NoDraft turns speculation off, which changes nothing but the speed.
	NoDraft bool
	// Meter, unless nil, sees each token on a goroutine of the engine's, before the token
	// waits for its reader. It must not block, and its error ends the reply.
	Meter func(Token) error
	// Progress, unless nil, is called on the caller's goroutine as the prompt is read.
	Progress func(Progress)
	// Heartbeat, unless nil, is called on the caller's goroutine once the request is
	// queued, and then every second or sooner. GenerateAll calls only its first request's.
	Heartbeat func()
}

// MostTokens returns MaxTokens within the TokenCap.
func (r *Request) MostTokens() int {
	if r.TokenCap > 0 && (r.MaxTokens < 0 || r.MaxTokens > r.TokenCap) {
		return r.TokenCap
	}
	return r.MaxTokens
}

// Progress counts a prompt's tokens. Done includes the Cached ones, which were reused.
type Progress struct {
	Done, Cached, Total int
	Elapsed             time.Duration // since the request left the queue
	// While Encoding its images, which comes first, Encoded goes from 0 to 1.
	Encoding bool
	Encoded  float64
}

// A Token is one step of a reply.
type Token struct {
	ID int32
	// Text is what the reply gains with this token: valid UTF-8, and often not the
	// token's own piece, since part of a character or a stop string is held back.
	Text string
	// These are set if the request asks for probabilities. They are the model's
	// own, before any bias, penalty or temperature, unless it asks for AfterSampling.
	LogProbability float32
	Top            []sample.Candidate
	// Finish is set on the last token of a reply.
	Finish Finish
}

// Finish says why a reply ended. It is zero for one that failed or was cancelled.
type Finish int

// The reasons for a reply to end.
const (
	FinishEnd     Finish = iota + 1 // the model ended it
	FinishStop                      // a stop string
	FinishLength                    // MaxTokens, MinIndent or TimeLimit
	FinishContext                   // the context is full
)

// A Result is a whole reply.
type Result struct {
	// Text is the Text of all its tokens together.
	Text string
	// Tokens includes those that ended the reply.
	Tokens     []int32
	Finish     Finish
	StopString string
	Timings    Timings
}

// Timings say what a request cost.
type Timings struct {
	Cached    int // prompt tokens that were reused
	Prompt    int // prompt tokens that were computed
	Generated int
	// Drafted tokens were guessed ahead, and the Accepted ones among them were right.
	Drafted, Accepted int
	// PromptTime follows QueueTime and ends with the first token, so GenerateTime
	// covers Generated-1 tokens.
	QueueTime, PromptTime, GenerateTime time.Duration
}

// Check returns the *ContextError or *RequestError that Generate would refuse a request with.
func (e *Engine) Check(r *Request) error {
	if e.options.Embeds {
		return invalid("the model is running for embeddings, and generates no text")
	}
	if err := e.checkPrompt(r.Prompt); err != nil {
		return err
	}
	if err := e.checkPieces(r); err != nil {
		return err
	}
	if err := r.Sampling.Check(e.tokens); err != nil {
		return invalid("%v", err)
	}
	if len(r.Stop) > MaxStops {
		return invalid("there are %d stop strings; the limit is %d", len(r.Stop), MaxStops)
	}
	if len(r.StopTokens) > MaxStops {
		return invalid("there are %d stop tokens; the limit is %d", len(r.StopTokens), MaxStops)
	}
	for _, token := range r.StopTokens {
		if token < 0 || int(token) >= e.tokens {
			return invalid("a stop token is %d, but the model's tokens are 0 to %d", token, e.tokens-1)
		}
	}
	for _, stop := range r.Stop {
		if len(stop) > MaxStopBytes {
			return invalid("a stop string has %d bytes; the limit is %d", len(stop), MaxStopBytes)
		}
		if !utf8.ValidString(stop) {
			return invalid("the stop string %q is not valid UTF-8", stop)
		}
	}
	return nil
}
