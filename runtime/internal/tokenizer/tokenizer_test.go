package tokenizer

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
)

// tiny returns a SentencePiece vocabulary of some letters and the given tokens, with no space prefix.
func tiny(extra map[string]kind) gguf.Metadata {
	tokens := []string{"<unk>", "<s>", "</s>", "▁", "a", "s", "<", ">", "<s"}
	types := []int32{2, 3, 3, 1, 1, 1, 1, 1, 1}
	for _, token := range slices.Sorted(maps.Keys(extra)) {
		tokens, types = append(tokens, token), append(types, int32(extra[token]))
	}
	return gguf.Metadata{
		keyModel: "llama", keyTokens: tokens, keyTypes: types, keyScores: make([]float32, len(tokens)),
		"tokenizer.ggml.add_space_prefix": false,
	}
}

func spell(t *Tokenizer, ids []int32) string {
	spellings := make([]string, len(ids))
	for i, id := range ids {
		spellings[i] = t.Spelling(id)
	}
	return strings.Join(spellings, ",")
}

func TestSpecialTokens(t *testing.T) {
	parse := Options{ParseSpecial: true}
	untrustedByte := func(i int) Options {
		return Options{ParseSpecial: true, Untrusted: func(start, end int) bool { return start <= i && i < end }}
	}
	for _, c := range []struct {
		name     string
		metadata gguf.Metadata
		text     string
		options  Options
		want     string
	}{
		{"parsed", nil, "a<s>a", parse, "a,<s>,a"},
		{"merging never makes one", nil, "a<s>a", Options{}, "a,<s,>,a"},
		{"user-defined ones are always found", nil, "a<a>", Options{}, "a,<a>"},
		{"the longest wins", nil, "<s>s<a><a>", parse, "<s>s,<a><a>"},
		{"one untrusted byte is enough", nil, "<s><s>", untrustedByte(2), "<s,>,<s>"},
		{"a shorter trusted one stands", nil, "<s>s", untrustedByte(3), "<s>,s"},
		{"untrusted user-defined ones stand", nil, "<a>", untrustedByte(1), "<a>"},
		{"unless they look like control", nil, "<|a|>", untrustedByte(1), "<,<unk>,a,<unk>,>"},
		{"a run without tokens is one unknown", nil, "aéèa", parse, "a,<unk>,a"},
		{"BOS by default", nil, "a", Options{AddSpecial: true}, "<s>,a"},
		{"BOS for no text", nil, "", Options{AddSpecial: true}, "<s>"},
		{"EOS on request", gguf.Metadata{"tokenizer.ggml.add_bos_token": false, "tokenizer.ggml.add_eos_token": true}, "a", Options{AddSpecial: true}, "a,</s>"},
		{"no BOS to add", gguf.Metadata{"tokenizer.ggml.bos_token_id": uint32(math.MaxUint32)}, "a", Options{AddSpecial: true}, "a"},
		{"a space after each", gguf.Metadata{"tokenizer.ggml.add_space_prefix": true}, "a<s>a<s>", parse, " ,a,<s>, ,a,<s>"},
		{"Phi-3's take up space", gguf.Metadata{"general.name": "Phi-3 Mini"}, "<|a|>\n a<s> a", parse, "<|a|>,a,<s>, ,a"},
	} {
		metadata := tiny(map[string]kind{"<a>": kindUserDefined, "<a><a>": kindUserDefined, "<|a|>": kindUserDefined, "<s>s": kindControl})
		maps.Copy(metadata, c.metadata)
		tokenizer := mustLoad(t, metadata)
		if got := spell(tokenizer, tokenizer.Encode(c.text, c.options)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestByteLevelMergesNeverMakeControlTokens(t *testing.T) {
	for _, pre := range []string{"gpt-2", "llama-bpe"} {
		tokenizer := mustLoad(t, gguf.Metadata{
			keyModel: "gpt2", keyPre: pre, keyMerges: []string{"< >"},
			keyTokens: []string{"<>", "<", ">"}, keyTypes: []int32{3, 1, 1},
		})
		if got := tokenizer.Encode("<>", Options{}); !slices.Equal(got, []int32{1, 2}) {
			t.Errorf("%s: got %v", pre, got)
		}
	}
}

func TestUnescapedTokenDoesNotShadowItsEscapedTwin(t *testing.T) {
	tokenizer := mustLoad(t, gguf.Metadata{keyModel: "gpt2", keyPre: "gpt-2", keyMerges: []string{}, keyTokens: []string{"\n", "Ċ"}})
	if got := tokenizer.Encode("\n", Options{}); !slices.Equal(got, []int32{1}) || tokenizer.Piece(0) != "\n" {
		t.Errorf("got %v and the piece %q", got, tokenizer.Piece(0))
	}
}

func TestPair(t *testing.T) {
	tokenizer := mustLoad(t, wordPieceMetadata(t))
	ids, second := tokenizer.EncodePair("A\xff b", "[SEP]", 0).Tokens()
	if got := tokenizer.Decode(ids[:second]) + "|" + tokenizer.Decode(ids[second:]); got != "[CLS] a b[SEP]|[ sep ][SEP]" {
		t.Errorf("got %q", got)
	}
}

func TestInfill(t *testing.T) {
	metadata := tiny(map[string]kind{"<|fim_prefix|>": kindNormal, "<|fim_suffix|>": kindUserDefined, "<x>": kindControl})
	if _, ok := mustLoad(t, metadata).Infill(); ok {
		t.Error("two tokens are enough")
	}
	metadata["tokenizer.ggml.middle_token_id"] = uint32(9)
	tokenizer := mustLoad(t, metadata)
	if got, ok := tokenizer.Infill(); !ok || got != (Infill{10, 11, 9, none, none}) || !tokenizer.IsControl(got.Suffix) {
		t.Errorf("got %v, %v", got, ok)
	}
}

func TestLimit(t *testing.T) {
	tokenizers := everyKind(t)
	tokenizers["wordpiece"], tokenizers["without bytes"] = mustLoad(t, wordPieceMetadata(t)), mustLoad(t, tiny(nil))
	const limit = 20
	for name, tokenizer := range tokenizers {
		for _, unit := range []string{"a", "the ", " ", "你", "\x04", "<|im_end|>"} {
			for _, count := range []int{3, limit - 1, limit, limit + 1, 5000} {
				text := strings.Repeat(unit, count)
				whole := tokenizer.Encode(text, Options{ParseSpecial: true})
				got := tokenizer.Encode(text, Options{ParseSpecial: true, Limit: limit})
				if len(whole) <= limit && !slices.Equal(got, whole) || len(whole) > limit && len(got) <= limit {
					t.Errorf("%s, %d times %q: got %d tokens of %d", name, count, unit, len(got), len(whole))
				}
				if len(got) >= 5000 && name != "without bytes" {
					t.Errorf("%s, %q: the whole text was encoded", name, unit)
				}
			}
		}
	}
}

func TestEndOfGeneration(t *testing.T) {
	for _, c := range []struct {
		name     string
		tokens   map[string]kind
		metadata gguf.Metadata
		want     string
	}{
		{"by spelling, whatever the type", map[string]kind{"<|im_end|>": kindNormal, "<|im_start|>": kindControl}, nil, "</s>,<|im_end|>"},
		{"by key", map[string]kind{"<x>": kindControl}, gguf.Metadata{"tokenizer.ggml.eot_token_id": uint32(9)}, "</s>,<x>"},
		{"Phi", map[string]kind{"<|end|>": kindControl}, nil, "</s>,<|end|>"},
		{"Harmony", map[string]kind{"<|end|>": kindControl, "<|call|>": kindControl, "<|return|>": kindControl}, nil, "</s>,<|call|>,<|return|>"},
		{"Gemma 4", map[string]kind{"<turn|>": kindControl, "<|turn>": kindControl, "<|tool_response>": kindUserDefined}, nil, "</s>,<turn|>,<|tool_response>"},
		{"GLM", map[string]kind{"<|observation|>": kindControl, "<|assistant|>": kindControl}, nil, "</s>,<|observation|>"},
		{"Apertus", map[string]kind{"<|tools_suffix|>": kindControl, "<|tools_prefix|>": kindControl}, nil, "</s>,<|tools_suffix|>"},
		{"an HTML tag", nil, gguf.Metadata{keyTypes: []int32{2, 3, 1, 1, 1, 1, 1, 1, 1}, "tokenizer.ggml.eos_token_id": uint32(1)}, "<s>"},
	} {
		metadata := tiny(c.tokens)
		maps.Copy(metadata, c.metadata)
		tokenizer := mustLoad(t, metadata)
		if got := spell(tokenizer, tokenizer.EndOfGeneration()); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
		for _, id := range tokenizer.EndOfGeneration() {
			if !tokenizer.IsEndOfGeneration(id) || tokenizer.Piece(id) != "" {
				t.Errorf("%s: token %d does not end a reply unseen", c.name, id)
			}
		}
	}
}

func TestTokensWithoutText(t *testing.T) {
	tokenizer := mustLoad(t, tiny(map[string]kind{"[PAD9]": kindUnused}))
	for _, id := range []int32{-1, 9, 10, math.MaxInt32} {
		if tokenizer.Piece(id)+tokenizer.Decode([]int32{id}) != "" || tokenizer.IsEndOfGeneration(id) || tokenizer.IsControl(id) {
			t.Errorf("token %d is not blank", id)
		}
	}
}

func TestBadMetadata(t *testing.T) {
	for _, c := range []struct {
		base  gguf.Metadata
		key   string
		value any // nil removes the key
		want  string
	}{
		{tiny(nil), keyModel, nil, "tokenizer.ggml.model is missing"},
		{tiny(nil), keyModel, "rwkv", `tokenizer "rwkv" is not supported`},
		{tiny(nil), keyTokens, []int32{1}, "tokens is not a list of strings"},
		{tiny(nil), keyTokens, []string{}, "tokens is empty"},
		{tiny(nil), keyTokens, []string{strings.Repeat("a", maxTokenBytes+1)}, "entry 0 has 4097 bytes"},
		{tiny(nil), keyTokens, slices.Repeat([]string{strings.Repeat("a", maxTokenBytes)}, 1<<16), "the limits are"},
		{tiny(nil), keyTypes, []int32{1}, "1 entries for 9 tokens"},
		{tiny(nil), keyTypes, slices.Repeat([]int32{257}, 9), "unknown type 257"},
		{tiny(nil), keyScores, nil, "scores is missing"},
		{tiny(nil), keyScores, []float32{1, 2}, "2 entries for 9 tokens"},
		{tiny(nil), keyScores, slices.Repeat([]float32{float32(math.NaN())}, 9), "not a number"},
		{tiny(nil), "tokenizer.ggml.bos_token_id", uint32(9), "bos_token_id is 9, but there are 9 tokens"},
		{tiny(nil), "tokenizer.ggml.eos_token_id", "2", "eos_token_id is not an integer"},
		{tiny(nil), "tokenizer.ggml.add_bos_token", "yes", "add_bos_token is not true or false"},
		{byteLevelMetadata(t, "smollm"), keyPre, "new\x1b", `pre-tokenizer "new\x1b" is not supported`},
		{characterMetadata(t), keyMerges, []string{"ab"}, "is not two tokens"},
		{wordPieceMetadata(t), "tokenizer.ggml.unknown_token_id", int32(-1), "lacks [CLS], [SEP] or [UNK]"},
		{byteLevelMetadata(t, "smollm"), keyPre, nil, "pre-tokenizer is unknown"},
		{byteLevelMetadata(t, "smollm"), keyMerges, nil, "merges is missing"},
		{byteLevelMetadata(t, "smollm"), keyMerges, []string{"a b", "ab"}, `entry 1 ("ab") is not two tokens`},
	} {
		if c.base[c.key] = c.value; c.value == nil {
			delete(c.base, c.key)
		}
		if _, err := Load(c.base); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

// everyKind returns a tokenizer of each kind that loses nothing of a text.
func everyKind(t testing.TB) map[string]*Tokenizer {
	tokenizers := map[string]*Tokenizer{"sentencepiece": mustLoad(t, sentencePieceMetadata(t)), "gemma4": mustLoad(t, characterMetadata(t))}
	for pre := range readGolden[map[string]any](t, "words") {
		tokenizers[pre] = mustLoad(t, byteLevelMetadata(t, pre))
	}
	return tokenizers
}

func FuzzRoundTrip(f *testing.F) {
	for _, text := range readGolden[[]string](f, "texts") {
		f.Add(text)
	}
	f.Add("\xff a\xe4\xbd \x80\x80'\xc3 \xf0\x9f\x98\n\xed\xa0\x80")
	tokenizers := everyKind(f)
	f.Fuzz(func(t *testing.T, text string) {
		// These are lost by design: the byte has no token, and the mark is a space.
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\x04", "?"), spaceMark, " ")
		for name, tokenizer := range tokenizers {
			ids := tokenizer.Encode(text, Options{})
			if got := tokenizer.Decode(ids); got != string([]rune(text)) { // Invalid bytes become U+FFFD.
				t.Errorf("%s: %q came back as %q", name, text, got)
			}
			if slices.ContainsFunc(ids, tokenizer.IsControl) {
				t.Errorf("%s: %q has a control token", name, text)
			}
		}
	})
}

// BenchmarkLongRuns shows that no text takes quadratic time: each is a megabyte without a word boundary.
func BenchmarkLongRuns(b *testing.B) {
	tokenizers := everyKind(b)
	tokenizers["wordpiece"] = mustLoad(b, wordPieceMetadata(b))
	for _, name := range slices.Sorted(maps.Keys(tokenizers)) {
		for _, unit := range []string{"a", "A", " ", "7", "你", "<"} {
			text := strings.Repeat(unit, 1<<20/len(unit)) + "x"
			b.Run(name+"/"+unit, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					tokenizers[name].Encode(text, Options{ParseSpecial: true})
				}
			})
		}
	}
}
