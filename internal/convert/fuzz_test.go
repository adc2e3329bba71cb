package convert

import (
	"os"
	"path/filepath"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/quant"
)

// FuzzSmallFiles replaces one file of a model. What then converts must parse
// as GGUF, which convert checks, and the rest must fail without a panic.
func FuzzSmallFiles(f *testing.F) {
	type place struct {
		path     string
		original []byte
	}
	var places []place
	for _, fixture := range []string{"llama3", "mistral", "mistral3", "qwen35", "gemma3", "gemma4", "phi3", "bert", "nomic-bert"} {
		folder := converttest.NewFolder(f, "testdata/"+fixture, 1)
		path := folder.Write(f)
		for _, name := range []string{configFile, tokenizerFile, sentencePieceFile, "tokenizer_config.json", "generation_config.json", "modules.json"} {
			if original, ok := folder[name]; ok {
				f.Add(uint8(len(places)), original)
				places = append(places, place{filepath.Join(path, name), original})
			}
		}
	}
	f.Fuzz(func(t *testing.T, index uint8, content []byte) {
		p := places[int(index)%len(places)]
		put := func(data []byte) {
			if err := os.WriteFile(p.path, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		put(content)
		defer put(p.original)
		_, _ = convert(t, Directory(filepath.Dir(p.path)), quant.F16)
	})
}
