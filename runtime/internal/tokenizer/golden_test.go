package tokenizer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"mkbundle/internal/gguf"
)

// readGolden reads a file that testdata/generate.py wrote.
func readGolden[T any](t testing.TB, name string) (value T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

type goldenVocabulary struct {
	Tokens, Merges []string
	Types          []int32
	Scores         []float32
	CharsMap       []byte
	IDs            map[string][][]int32 // by pre-tokenizer, then by text
}

func byteLevelMetadata(t testing.TB, pre string) gguf.Metadata {
	v := readGolden[goldenVocabulary](t, "bytelevel")
	return gguf.Metadata{keyModel: "gpt2", keyPre: pre, keyTokens: v.Tokens, keyTypes: v.Types, keyMerges: v.Merges}
}

func sentencePieceMetadata(t testing.TB) gguf.Metadata {
	v := readGolden[goldenVocabulary](t, "sentencepiece")
	return gguf.Metadata{keyModel: "llama", keyTokens: v.Tokens, keyTypes: v.Types, keyScores: v.Scores}
}

func characterMetadata(t testing.TB) gguf.Metadata {
	v := readGolden[goldenVocabulary](t, "characters")
	return gguf.Metadata{keyModel: "gemma4", keyTokens: v.Tokens, keyTypes: v.Types, keyMerges: v.Merges}
}

func wordPieceMetadata(t testing.TB) gguf.Metadata {
	v := readGolden[goldenVocabulary](t, "wordpiece")
	return gguf.Metadata{
		keyModel: "bert", keyTokens: v.Tokens, keyTypes: v.Types, "tokenizer.ggml.unknown_token_id": uint32(0),
		"tokenizer.ggml.bos_token_id": uint32(1), "tokenizer.ggml.eos_token_id": uint32(2),
	}
}

func mustLoad(t testing.TB, metadata gguf.Metadata) *Tokenizer {
	t.Helper()
	tokenizer, err := Load(metadata)
	if err != nil {
		t.Fatal(err)
	}
	return tokenizer
}

func checkIDs(t *testing.T, metadata gguf.Metadata, want [][]int32) {
	t.Helper()
	tokenizer := mustLoad(t, metadata)
	for i, text := range readGolden[[]string](t, "texts") {
		if got := tokenizer.Encode(text, Options{ParseSpecial: true}); !slices.Equal(got, want[i]) {
			t.Errorf("%q:\n got %v\nwant %v", text, got, want[i])
		}
	}
}

func TestWordsMatchTheRegularExpressions(t *testing.T) {
	checkWords(t, readGolden[[]string](t, "texts"), readGolden[map[string][][]int](t, "words"))
}

func checkWords(t *testing.T, texts []string, lengths map[string][][]int) {
	for name, want := range lengths {
		pre, ok := findPreTokenizer(name)
		if !ok {
			t.Fatalf("%s is unknown", name)
		}
		for i, text := range texts {
			var got []int
			split(text, pre.stages, func(word string) bool {
				got = append(got, len(word))
				return true
			})
			if !slices.Equal(got, want[i]) {
				t.Fatalf("%s, %q: lengths of the words\n got %v\nwant %v", name, text, got, want[i])
			}
		}
	}
}

func TestByteLevelMatchesHuggingFace(t *testing.T) {
	for pre, want := range readGolden[goldenVocabulary](t, "bytelevel").IDs {
		t.Run(pre, func(t *testing.T) {
			metadata := byteLevelMetadata(t, pre)
			metadata["tokenizer.ggml.normalizer.nfc"] = pre == "qwen2"
			checkIDs(t, metadata, want)
		})
	}
}

func TestSentencePieceMatchesGoogle(t *testing.T) {
	checkIDs(t, sentencePieceMetadata(t), readGolden[goldenVocabulary](t, "sentencepiece").IDs["default"])
}

func TestCharacterLevelMatchesHuggingFace(t *testing.T) {
	checkIDs(t, characterMetadata(t), readGolden[goldenVocabulary](t, "characters").IDs["default"])
}

func TestWordPieceMatchesHuggingFace(t *testing.T) {
	for variant, key := range map[string]string{"uncased": "nfc", "cased": "lowercase", "accented": "strip_accents"} {
		t.Run(variant, func(t *testing.T) {
			metadata := wordPieceMetadata(t)
			metadata["tokenizer.ggml.normalizer."+key] = false
			checkIDs(t, metadata, readGolden[goldenVocabulary](t, "wordpiece").IDs[variant])
		})
	}
}
