package convert

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/quant"
)

// Planning ends in a plan or a one-line error, whatever number config.json holds in any place.
func TestEveryNumberOfAConfigMayBeWrong(t *testing.T) {
	for _, fixture := range []string{
		"llama3", "mistral3", "qwen3vlmoe", "qwen35", "qwen3next", "gemma3", "gemma4", "gemma4-large", "phi3", "bert", "nomic-bert",
		"granitehybrid", "nemotron_h_moe", "lfm2", "lfm3", "deepseek3-fp8", "gpt-oss-mxfp4", "gpt2", "smollm3",
	} {
		folder := converttest.NewFolder(t, "testdata/"+fixture, 1)
		path, config := folder.Write(t), folder[configFile]
		for _, place := range regexp.MustCompile(`: [\d.e-]+`).FindAllIndex(config, -1) {
			for _, value := range []string{"0", "1", "4294967295", "null"} {
				changed := slices.Concat(config[:place[0]+1], []byte(value), config[place[1]:])
				if err := os.WriteFile(filepath.Join(path, configFile), changed, 0o600); err != nil {
					t.Fatal(err)
				}
				plan, err := NewPlan(t.Context(), Directory(path), Options{Type: quant.Q4_K})
				if err != nil && strings.Contains(err.Error(), "\n") || err == nil && len(plan.Head) == 0 {
					t.Errorf("%s: %v", changed, err)
				}
			}
		}
	}
}
