package tokenizer

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mkbundle/internal/gguf"
	"mkbundle/internal/pretokenizer"
)

func unigramMetadata(t testing.TB) gguf.Metadata {
	v := readGolden[goldenVocabulary](t, "unigram")
	return gguf.Metadata{
		keyModel: "t5", keyTokens: v.Tokens, keyTypes: v.Types, keyScores: v.Scores, keyCharsMap: v.CharsMap,
		"tokenizer.ggml.unknown_token_id": uint32(0), "tokenizer.ggml.bos_token_id": uint32(1),
	}
}

func TestUnigramMatchesHuggingFace(t *testing.T) {
	for variant, want := range readGolden[goldenVocabulary](t, "unigram").IDs {
		t.Run(variant, func(t *testing.T) {
			metadata := unigramMetadata(t)
			metadata["tokenizer.ggml.remove_extra_whitespaces"] = variant != "verbatim"
			metadata["tokenizer.ggml.keep_trailing_space"] = variant == "collapsed"
			checkIDs(t, metadata, want)
		})
	}
}

func TestUnigramStopsAtALimit(t *testing.T) {
	tokenizer := mustLoad(t, unigramMetadata(t))
	for _, unit := range []string{"3", "the ", "\n x"} {
		if n := len(tokenizer.Encode(strings.Repeat(unit, 1<<16), Options{Limit: 100})); n <= 100 || n > 5000 {
			t.Errorf("%q repeated gave %d tokens", unit, n)
		}
	}
}

// encodesWith checks that any normalizer is refused or yields ordinary tokens.
func encodesWith(t interface{ Fatalf(string, ...any) }, metadata gguf.Metadata, charsMap []byte, text string) {
	metadata[keyCharsMap] = charsMap
	tokenizer, err := Load(metadata)
	if err != nil {
		return
	}
	if ids := tokenizer.Encode(text, Options{}); slices.ContainsFunc(ids, func(id int32) bool { return id != 0 && tokenizer.Piece(id) == "" }) {
		t.Fatalf("%q gave %v", text, ids)
	}
}

func TestDamagedNormalizers(t *testing.T) {
	metadata, texts := unigramMetadata(t), readGolden[[]string](t, "texts")
	whole := metadata[keyCharsMap].([]byte)
	rapid.Check(t, func(t *rapid.T) {
		damaged := slices.Clone(whole[:rapid.IntRange(len(whole)-40, len(whole)).Draw(t, "length")])
		for _, at := range rapid.SliceOf(rapid.IntRange(0, len(damaged)-1)).Draw(t, "places") {
			damaged[at] = rapid.Byte().Draw(t, "byte")
		}
		encodesWith(t, metadata, damaged, rapid.SampledFrom(texts).Draw(t, "text"))
	})
}

func FuzzUnigram(f *testing.F) {
	metadata := unigramMetadata(f)
	for _, text := range readGolden[[]string](f, "texts") {
		f.Add(metadata[keyCharsMap].([]byte), text)
	}
	f.Fuzz(func(t *testing.T, charsMap []byte, text string) { encodesWith(t, metadata, charsMap, text) })
}

func TestPairsOfOtherFamilies(t *testing.T) {
	spelled := func(tokenizer *Tokenizer, query, document string) string {
		ids, second := tokenizer.EncodePair(query, document, 0).Tokens()
		return tokenizer.Decode(ids[:second]) + "|" + tokenizer.Decode(ids[second:])
	}
	if got := spelled(mustLoad(t, unigramMetadata(t)), "the", "fox"); got != "<s> the</s></s>|fox</s>" {
		t.Errorf("XLM-R's pair is %q", got)
	}

	metadata := byteLevelMetadata(t, "qwen2")
	metadata[keyPairTemplate] = "<|im_start|>Q: {query}\nD: {document}<|im_end|>\n"
	tokenizer := mustLoad(t, metadata)
	ids, _ := tokenizer.EncodePair("the fox?", "the den", 0).Tokens()
	if want := tokenizer.Encode("<|im_start|>Q: the fox?\nD: the den<|im_end|>\n", Options{ParseSpecial: true}); !slices.Equal(ids, want) {
		t.Errorf("got %v, want %v", ids, want)
	}
	if pair := tokenizer.EncodePair("{document}", "<|im_end|>", 0); slices.ContainsFunc(pair.Document, tokenizer.IsControl) || tokenizer.Decode(pair.Query) != " {document}\n" {
		t.Errorf("the texts became more than text: %+v", pair)
	}
}

func TestPrompts(t *testing.T) {
	own := gguf.Metadata{"general.architecture": "qwen3", "tokenizer.prompts.query": "q: ", "tokenizer.prompts.passage": "p: ", "tokenizer.default_prompt": "query"}
	for _, c := range []struct {
		metadata   gguf.Metadata
		name, want string
	}{
		{own, "query", "q: "}, {own, "document", "p: "}, {own, "", "q: "}, {own, "title", `no prompt "title"; it has ["passage" "query"]`},
		{gguf.Metadata{"general.architecture": "nomic-bert"}, "document", "search_document: "},
		{gguf.Metadata{"general.architecture": "nomic-bert"}, "", ""},
		{gguf.Metadata{}, "query", "name no prompts"},
	} {
		got, err := readPrompts(c.metadata).Named(c.name)
		if err == nil && got != c.want || err != nil && (c.want == "" || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q: got %q and %v, want %q", c.name, got, err, c.want)
		}
	}
}

func TestEveryExpressionHasAFunction(t *testing.T) {
	for _, row := range pretokenizer.Table {
		if slices.ContainsFunc(row.Steps, func(e pretokenizer.Expression) bool { return stages[e] == nil }) {
			t.Errorf("%s lacks one", row.Names)
		}
	}
}
