// Package dialect rewrites the headers of published GGUF files that differ from
// what llama.cpp's converter writes today, so that loaders know one form.
package dialect

import (
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// Parse is gguf.Parse followed by Standardize.
func Parse(data []byte) (*gguf.File, error) {
	f, err := gguf.Parse(data)
	if err == nil {
		Standardize(f)
	}
	return f, err
}

// Standardize changes f's metadata and its list of tensors, but no bytes of the
// file. It leaves a standard file as it is, and what is damaged to the loaders.
func Standardize(f *gguf.File) {
	h := &header{File: f}
	h.architecture, _ = f.Metadata.String(keyArchitecture)
	f.Tensors = slices.DeleteFunc(f.Tensors, IsBesideText)
	switch h.architecture {
	case "gemma3":
		h.gemma3()
	case "gemma4":
		h.gemma4()
	case "gptoss":
		h.gptOSS()
	case "llama":
		h.llama()
	case "mistral3":
		h.mistral3()
	case "phi3":
		h.phi3()
	case "qwen2":
		h.qwen2()
	case "qwen35", "qwen35moe":
		h.qwen35()
	}
}

// IsBesideText holds for the encoders of images and sound, their projectors and
// the draft layers that Ollama keeps in a model's file.
func IsBesideText(t gguf.Tensor) bool {
	return slices.ContainsFunc([]string{"v.", "a.", "mm.", "mtp.", "model.vision_tower."},
		func(prefix string) bool { return strings.HasPrefix(t.Name, prefix) })
}

const (
	keyArchitecture = "general.architecture"
	keyModel        = "tokenizer.ggml.model"
	keyPre          = "tokenizer.ggml.pre"
	keyTokens       = "tokenizer.ggml.tokens"
	keyTypes        = "tokenizer.ggml.token_type"
)

type header struct {
	*gguf.File
	architecture string
}

func (h *header) key(name string) string { return h.architecture + "." + name }

func (h *header) integer(name string) int {
	n, _ := h.Metadata.Int(h.key(name))
	return n
}

// supply sets a key of the architecture that the file lacks.
func (h *header) supply(name string, value any) {
	if !h.Metadata.Has(h.key(name)) {
		h.Metadata[h.key(name)] = value
	}
}

// alias supplies a key from its other spelling.
func (h *header) alias(name, other string) {
	if value, ok := h.Metadata[h.key(other)]; ok {
		h.supply(name, value)
	}
}

// renameTensors takes pairs of old and new endings of names.
func (h *header) renameTensors(pairs ...string) {
	for i := range h.Tensors {
		for pair := range slices.Chunk(pairs, 2) {
			if start, ok := strings.CutSuffix(h.Tensors[i].Name, pair[0]); ok {
				h.Tensors[i].Name = start + pair[1]
			}
		}
	}
}

// namePreTokenizer is for a family that has only one. Early converters named
// none, and Ollama's writes "default" for one that it does not know.
func (h *header) namePreTokenizer(name string) {
	if pre, _ := h.Metadata.String(keyPre); h.Metadata[keyModel] == "gpt2" && (pre == "" || pre == "default") {
		h.Metadata[keyPre] = name
	}
}

// hasToken reports whether the token with that id has that spelling.
func (h *header) hasToken(id int, spelling string) bool {
	tokens, _ := h.Metadata.Strings(keyTokens)
	return id < len(tokens) && tokens[id] == spelling
}
