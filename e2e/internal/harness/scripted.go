package harness

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
)

// ScriptedModel writes a model that knows only its last token, and returns its path. The
// template ends each prompt in one of up to 31 cues, which the model answers with that
// cue's reply, as one token. After any other token it ends its turn.
func ScriptedModel(t testing.TB, template string, replyByCue map[string]string) string {
	t.Helper()
	const width, plainTokens, userDefined = 32, 512, 4
	cues := slices.Sorted(maps.Keys(replyByCue))
	added := slices.Clone(cues)
	for _, cue := range cues {
		added = append(added, replyByCue[cue])
	}
	options := testmodel.Options{Layers: 1, Width: width, Heads: 1, Vocab: plainTokens, Context: 1 << 18}
	plain := testmodel.File(options).Metadata
	tokens, _ := plain.Strings("tokenizer.ggml.tokens")
	kinds, _ := plain.Ints("tokenizer.ggml.token_type")
	options.Vocab, options.Metadata = plainTokens+len(added), gguf.Metadata{
		"tokenizer.ggml.tokens":     slices.Concat(tokens, added),
		"tokenizer.ggml.token_type": slices.Concat(kinds, slices.Repeat([]int32{userDefined}, len(added))),
		"tokenizer.ggml.merges":     plain["tokenizer.ggml.merges"],
		"tokenizer.chat_template":   template,
	}

	// The layer adds nothing. Each cue has a column of the embedding, and all other tokens share the first.
	file := testmodel.File(options)
	for _, tensor := range file.Tensors {
		if !strings.Contains(tensor.Name, "norm") {
			clear(tensor.Data)
		}
	}
	set := func(name string, token, column int) {
		tensor, _ := file.Tensor(name)
		binary.LittleEndian.PutUint32(tensor.Data[4*(token*width+column):], math.Float32bits(10))
	}
	for token := range options.Vocab {
		if cue := token - plainTokens; cue >= 0 && cue < len(cues) {
			set("token_embd.weight", token, 1+cue)
			set("output.weight", token+len(cues), 1+cue)
		} else {
			set("token_embd.weight", token, 0)
		}
	}
	set("output.weight", testmodel.EndOfTurn, 0)
	data, err := file.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return File(t, "scripted.gguf", data)
}
