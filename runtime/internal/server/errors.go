package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/sample"
)

// An apiError is llama.cpp's error object, which OpenAI's clients read too.
type apiError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Type    string `json:"type"`
	Param   string `json:"param,omitempty"` // the field that is wrong

	PromptTokens int `json:"n_prompt_tokens,omitempty"`
	Context      int `json:"n_ctx,omitempty"`
}

func (e *apiError) Error() string { return e.Message }

var errorTypes = map[int]string{
	http.StatusUnauthorized:        "authentication_error",
	http.StatusNotImplemented:      "not_supported_error",
	http.StatusForbidden:           "permission_error",
	http.StatusNotFound:            "not_found_error",
	http.StatusInternalServerError: "server_error",
	http.StatusServiceUnavailable:  "unavailable_error",
}

func refuse(status int, format string, arguments ...any) *apiError {
	return &apiError{Code: status, Message: fmt.Sprintf(format, arguments...), Type: cmp.Or(errorTypes[status], "invalid_request_error")}
}

func invalid(format string, arguments ...any) *apiError {
	return refuse(http.StatusBadRequest, format, arguments...)
}

// unable refuses what no request could make this model do.
func unable(format string, arguments ...any) error {
	return refuse(http.StatusNotImplemented, format, arguments...)
}

const overflowCode = "context_length_exceeded"

func (e *apiError) isOverflow() bool { return e.PromptTokens > 0 }

// describe decides whose fault an error of the engine's is.
func describe(err error) *apiError {
	if e, ok := errors.AsType[*engine.ContextError](err); ok {
		// Agents shorten a conversation on llama.cpp's wording, or on OpenAI's code.
		message := fmt.Sprintf("request (%d tokens) exceeds the available context size (%d tokens); shorten it or raise -c (%s)", e.Tokens, e.Context, overflowCode)
		return &apiError{Code: http.StatusBadRequest, Message: message, Type: "exceed_context_size_error", PromptTokens: e.Tokens, Context: e.Context}
	}
	status := http.StatusInternalServerError
	switch {
	case errors.As(err, new(*engine.RequestError)), errors.As(err, new(*picture.Error)), errors.Is(err, sample.ErrAllBanned):
		status = http.StatusBadRequest
	case errors.Is(err, engine.ErrBusy), errors.Is(err, engine.ErrClosed):
		status = http.StatusServiceUnavailable
	}
	return refuse(status, "%v", err)
}
