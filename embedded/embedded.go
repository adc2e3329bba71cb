// Package embedded holds the files that are compiled into every runtime.
package embedded

import _ "embed" // for go:embed

//go:embed chatml.jinja
var chatML string

// ChatML returns the chat template for a model that has none of its own.
func ChatML() string { return chatML }

//go:embed vicuna.jinja
var vicuna string

// Vicuna returns the chat template of LLaVA 1.5, whose first files have none.
func Vicuna() string { return vicuna }
