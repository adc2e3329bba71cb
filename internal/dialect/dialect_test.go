package dialect

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
)

// The model package's tests check the answers of files in these dialects. These check their vocabularies.

func vocabularyWith(id int, spelling string) []string { return append(make([]string, id), spelling) }

func TestStandardFilesStayAsTheyAre(t *testing.T) {
	for _, name := range testmodel.Architectures() {
		got, want := testmodel.File(testmodel.Options{Architecture: name}), testmodel.File(testmodel.Options{Architecture: name})
		if Standardize(got); !reflect.DeepEqual(got, want) {
			t.Errorf("a file of %s has changed", name)
		}
	}
}

func TestTokenizersAreNamedOnlyWhereTheFamilyHasOne(t *testing.T) {
	llama3, qwen := vocabularyWith(128009, "<|eot_id|>"), vocabularyWith(151645, "<|im_end|>")
	for _, c := range []struct {
		architecture string
		stated       gguf.Metadata
		key          string
		want         any
	}{
		{"llama", gguf.Metadata{keyTokens: llama3}, keyPre, "llama-bpe"},
		{"llama", gguf.Metadata{keyTokens: llama3, keyPre: "default"}, keyPre, "llama-bpe"},
		{"llama", gguf.Metadata{keyTokens: llama3, keyPre: "smaug-bpe"}, keyPre, "smaug-bpe"},
		{"llama", gguf.Metadata{keyTokens: qwen}, keyPre, nil},
		{"qwen2", gguf.Metadata{keyTokens: qwen}, keyPre, "qwen2"},
		{"qwen2", gguf.Metadata{keyTokens: llama3}, keyPre, nil},
		{"mistral3", gguf.Metadata{keyPre: "default"}, keyPre, "tekken"},
		{"gptoss", gguf.Metadata{keyPre: "default"}, keyPre, "gpt-4o"},
		{"gemma4", gguf.Metadata{keyModel: "llama", "tokenizer.ggml.merges": []string{"a b"}}, keyModel, "gemma4"},
	} {
		f := &gguf.File{Metadata: gguf.Metadata{keyArchitecture: c.architecture, keyModel: "gpt2"}}
		maps.Copy(f.Metadata, c.stated)
		if Standardize(f); f.Metadata[c.key] != c.want {
			t.Errorf("%s with the pre-tokenizer %v: %s is %v, want %v", c.architecture, c.stated[keyPre], c.key, f.Metadata[c.key], c.want)
		}
	}
}

func TestGemma3sVocabularyIsMended(t *testing.T) {
	types := slices.Repeat([]int32{1}, 107)
	f := &gguf.File{
		Metadata: gguf.Metadata{keyArchitecture: "gemma3", keyTokens: append(vocabularyWith(105, "<start_of_turn>"), "<image_soft_token>"), keyTypes: types},
		Tensors:  []gguf.Tensor{{Name: "token_embd.weight", Shape: []int{8, 106}}},
	}
	Standardize(f)
	if tokens, _ := f.Metadata.Strings(keyTokens); len(tokens) != 106 {
		t.Errorf("%d tokens are left for 106 embeddings", len(tokens))
	}
	// The old list may lie in memory that is mapped read-only.
	if got, _ := f.Metadata.Ints(keyTypes); got[105] != 3 || got[104] != 1 || types[105] != 1 {
		t.Errorf("the types are %v, and in the file %v", got[104:], types[104:])
	}
}

func TestDamagedHeadersNeverPanic(t *testing.T) {
	for _, name := range append(testmodel.Architectures(), "gptoss") {
		for _, value := range []any{nil, 0, "text", []int32{}, []int32{0}, []string{}, vocabularyWith(105, "<start_of_turn>")} {
			f := &gguf.File{Metadata: gguf.Metadata{keyArchitecture: name}, Tensors: []gguf.Tensor{{Name: "token_embd.weight", Shape: []int{8}}}}
			for _, key := range []string{keyModel, keyPre, keyTokens, keyTypes, name + ".context_length", name + ".attention.head_count_kv"} {
				f.Metadata[key] = value
			}
			if Standardize(f); len(f.Tensors) != 1 {
				t.Errorf("%s with %v lost its tensor", name, value)
			}
		}
	}
}
