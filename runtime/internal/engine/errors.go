package engine

import (
	"errors"
	"fmt"

	"mkbundle/runtime/internal/setting"
)

var (
	// ErrBusy refuses a request because the queue is full.
	ErrBusy = fmt.Errorf("%d requests are already waiting; try again shortly", MaxWaiting)
	// ErrClosed ends the requests of an engine that is closed.
	ErrClosed = errors.New("the model is shutting down")
)

// A ContextError refuses a prompt that is longer than the context.
type ContextError struct {
	Tokens, Context int
	whole           bool // the model reads a text whole, so no setting takes it beyond its trained length
	names           setting.Names
}

func (e *ContextError) Error() string {
	wayOut := "shorten it or raise " + e.names.Of(setting.Context)
	if e.whole {
		wayOut = "split it into shorter texts"
	}
	return fmt.Sprintf("the prompt has %d tokens, which exceeds the context size of %d; %s", e.Tokens, e.Context, wayOut)
}

// A RequestError refuses a request that is invalid in any other way.
type RequestError struct {
	Reason string
}

func (e *RequestError) Error() string { return e.Reason }

func invalid(format string, arguments ...any) error {
	return &RequestError{Reason: fmt.Sprintf(format, arguments...)}
}

func (e *Engine) checkPrompt(tokens []int32) error {
	if len(tokens) == 0 {
		return invalid("the prompt is empty; give the model at least one token to continue")
	}
	if len(tokens) > e.context {
		return &ContextError{Tokens: len(tokens), Context: e.context, whole: e.options.Bidirectional, names: e.options.Names}
	}
	for _, token := range tokens {
		if token < 0 || int(token) >= e.tokens {
			return invalid("the prompt has token %d, but the model's tokens are 0 to %d", token, e.tokens-1)
		}
	}
	return nil
}
