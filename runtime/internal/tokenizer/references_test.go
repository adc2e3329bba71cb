//go:build full

package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"mkbundle/internal/gguf"
)

// reference runs a program that .ci/install has put in an environment of its own.
func reference(t *testing.T, environment, program, input string, args ...string) (output []byte, complaint string) {
	t.Helper()
	tools := cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache", "mkbundle-ci"))
	command := exec.CommandContext(t.Context(), filepath.Join(tools, environment, "bin", program), args...)
	var stderr bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		return nil, err.Error() + ": " + stderr.String()
	}
	return output, ""
}

// A corpus is made of fragments: code, prose, CJK, emoji, and runs of spaces and digits.
var (
	plainFragments = strings.Split("a|e|h|s|t|T|A|Z|'|'|'re|'LL|'s|the| the|Word|camelCase|HTTP| | | |    |\n|\n|\r\n|\r|\t|0|1|79|2048|1000000|"+
		".|/|!|-|_|$|`|+=|()|{\n|;\n/|你好|カ|한|٣|½|，|。|😀|🇨🇭|€|\u00a0", "|")
	// llama.cpp's expressions only approximate the classes of these.
	hardFragments = []string{"\u3000", "é", "д", "É", "Д", "ǅ", "ʰ", "ſ", "İ", "\u0301", "न", "\u0940", "\u200d", "\ufe0f", "\u00ad", "\u2028", "\x04", "\ufffd"}
	allFragments  = slices.Concat(plainFragments, hardFragments)
)

func corpus(texts int, fragments []string) (list []string) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range texts {
		text := ""
		for range 1 + rng.IntN(24) {
			text += fragments[rng.IntN(len(fragments))]
		}
		list = append(list, text)
	}
	return list
}

// separator is a control token in every vocabulary here, so one run of llama.cpp takes all texts.
const separator = "<|im_start|>"

// revealing returns a vocabulary in which any two characters that meet in the texts
// can merge, so that the ids show where words end. No merge reaches its last tokens.
func revealing(texts []string) gguf.Metadata {
	var spelled [256]string
	for r, value := range alphabet {
		if value >= 0 {
			spelled[value] = string(rune(r))
		}
	}
	tokens, merges, seen := slices.Clone(spelled[:]), []string{}, map[string]bool{}
	for _, text := range texts {
		for i := 1; i < len(text); i++ {
			if left, right := spelled[text[i-1]], spelled[text[i]]; utf8.RuneStart(text[i]) && !seen[left+right] {
				tokens, merges, seen[left+right] = append(tokens, left+right), append(merges, left+" "+right), true
			}
		}
	}
	tokens = append(tokens, "Ġthe", "Word", separator)
	types := append(slices.Repeat([]int32{int32(kindNormal)}, len(tokens)-1), int32(kindControl))
	return gguf.Metadata{keyModel: "gpt2", keyTokens: tokens, keyTypes: types, keyMerges: merges, "tokenizer.ggml.bos_token_id": uint32(0)}
}

// compareWithLlamaCpp returns false if that version of llama.cpp does not know the pre-tokenizer.
func compareWithLlamaCpp(t *testing.T, metadata gguf.Metadata, texts []string) bool {
	metadata["general.architecture"] = "llama"
	data, err := (&gguf.File{Metadata: metadata}).Encode()
	path := filepath.Join(t.TempDir(), "vocabulary.gguf")
	if err := cmp.Or(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	all := strings.Join(texts, separator) + separator
	output, complaint := reference(t, "llama.cpp", "llama-tokenize", all, "-m", path, "--stdin", "--ids", "--no-escape")
	if strings.Contains(complaint, "unknown pre-tokenizer") {
		return false
	}
	var want []int32
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err, complaint)
	}
	tokenizer := mustLoad(t, metadata)
	for i, text := range texts {
		got := tokenizer.Encode(text+separator, Options{AddSpecial: i == 0, ParseSpecial: true})
		if n := min(len(got), len(want)); !slices.Equal(got, want[:n]) {
			t.Fatalf("%q:\n got %v\nwant %v", text, got, want[:n])
		}
		want = want[len(got):]
	}
	return true
}

// documented returns the pre-tokenizers that the manual promises.
func documented(t *testing.T) (names []string) {
	page, err := os.ReadFile("../../../docs/development/tokenizers.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| [^|`]+ \\| `([^`]+ [^`]+)` \\|$").FindAllSubmatch(page, -1) {
		names = append(names, strings.Fields(string(row[1]))...)
	}
	if len(names) < 50 {
		t.Fatalf("the manual's table has only %q", names)
	}
	return names
}

func TestEveryPreTokenizerMatchesLlamaCpp(t *testing.T) {
	texts := corpus(500, plainFragments)
	metadata, unknown := revealing(texts), []string{}
	for _, name := range documented(t) {
		if name == "glm4" || name == "pixtral" {
			continue // llama.cpp has corrected these since conda-forge's build.
		}
		t.Run(name, func(t *testing.T) {
			if metadata[keyPre] = name; !compareWithLlamaCpp(t, metadata, texts) {
				unknown = append(unknown, name)
			}
		})
	}
	if t.Log("newer than this llama.cpp:", unknown); len(unknown) > 6 {
		t.Error("too many for a comparison")
	}
}

func TestSentencePieceMatchesLlamaCpp(t *testing.T) {
	metadata := sentencePieceMetadata(t)
	metadata[keyTokens] = append(metadata[keyTokens].([]string), separator)
	metadata[keyTypes] = append(metadata[keyTypes].([]int32), int32(kindControl))
	metadata[keyScores] = append(metadata[keyScores].([]float32), 0)
	compareWithLlamaCpp(t, metadata, corpus(2000, allFragments))
}

func TestCharacterLevelMatchesLlamaCpp(t *testing.T) {
	metadata := characterMetadata(t)
	metadata["tokenizer.ggml.bos_token_id"] = uint32(1)
	// llama.cpp cuts at line breaks, which no token of the real vocabulary reaches across.
	lineless := slices.DeleteFunc(slices.Clone(allFragments), func(f string) bool { return strings.Contains(f, "\n") })
	compareWithLlamaCpp(t, metadata, corpus(2000, lineless))
}

func askHuggingFace[T any](t *testing.T, texts []string, args ...string) (answer T) {
	input, err := json.Marshal(texts)
	if err != nil {
		t.Fatal(err)
	}
	output, complaint := reference(t, "transformers", "python", string(input), append([]string{"-B", "testdata/compare.py"}, args...)...)
	if err := json.Unmarshal(output, &answer); err != nil {
		t.Fatal(err, complaint)
	}
	return answer
}

func TestWordsOfTheCorpusMatchHuggingFace(t *testing.T) {
	texts := corpus(2000, allFragments)
	checkWords(t, texts, askHuggingFace[map[string][][]int](t, texts))
}

func TestPublishedVocabulariesMatchHuggingFace(t *testing.T) {
	// These are for normalizers: wide and joined forms, Hangul in parts, and other scripts.
	more := []string{"ｶﾞ", "Ａ", "ﬁ", "①", "™", "\u1112\u1161\u11ab", "\u200b", "\u0085", "▁", "สวัสดี", "مرحبا", "Привет", "ß", "…"}
	texts := append(corpus(10000, slices.Concat(allFragments, more)), readGolden[[]string](t, "texts")...)
	for _, name := range []string{
		smolLM2, "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
		"FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base", "sentence-transformers/all-mpnet-base-v2", "answerdotai/ModernBERT-base",
		"openai-community/gpt2", "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B",
	} {
		metadata, repository := published(t, name)
		path, err := repository.Fetch(t.Context(), "tokenizer.json")
		if err != nil {
			t.Fatal(err)
		}
		tokenizer, want := mustLoad(t, metadata), askHuggingFace[[][]int32](t, texts, path)
		for i, text := range texts {
			if got := tokenizer.Encode(text, Options{AddSpecial: true, ParseSpecial: true}); !slices.Equal(got, want[i]) {
				t.Errorf("%s, %q:\n got %v\nwant %v", name, text, got, want[i])
				break
			}
		}
	}
}
