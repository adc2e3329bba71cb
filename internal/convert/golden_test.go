package convert

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// fixtures has the number of shards that each is written in.
var fixtures = map[string]int{
	"llama3": 3, "mistral": 1, "mistral3": 1, "qwen2": 1, "qwen3": 2, "qwen3vl": 1, "qwen35": 1,
	"gemma3": 1, "gemma4": 1, "gemma4-large": 1, "phi3": 1, "bert": 1, "nomic-bert": 1,
	"granite": 1, "granite4": 1, "granitemoe": 1, "granitehybrid": 1, "smollm3": 1, "gpt2": 1, "gemma2": 1, "glm4": 1, "apertus": 2,
	"mixtral": 2, "qwen3moe": 1, "qwen3vlmoe": 1, "qwen35moe": 1, "qwen3next": 1, "gemma4-experts": 1, "gemma4-unified": 1, "gpt-oss": 1,
	"lfm2": 1, "lfm2moe": 1, "lfm3": 1, "glm4moe": 1, "glm4moelite": 1, "deepseek2": 1, "deepseek3": 1, "nemotron_h": 1, "nemotron_h_moe": 1,
	"qwen35-mtp": 1, "glm4moelite-mtp": 1,
}

func TestMatchesLlamaCpp(t *testing.T) {
	for name, shards := range fixtures {
		t.Run(name, func(t *testing.T) {
			compareWithGolden(t, name, Directory(converttest.NewFolder(t, "testdata/"+name, shards).Write(t)), Types()...)
		})
	}
}

func TestQuantizedCheckpointsMatchLlamaCpp(t *testing.T) {
	for _, name := range []string{"gpt-oss-mxfp4", "deepseek3-fp8"} {
		t.Run(name, func(t *testing.T) {
			compareWithGolden(t, name, Directory(converttest.NewFolder(t, "testdata/"+name, 2).Write(t)), Types()...)
		})
	}
}

func convert(t testing.TB, folder Folder, target quant.Type, adapters ...*Adapter) (*gguf.File, error) {
	t.Helper()
	plan, err := NewPlan(t.Context(), folder, Options{Name: "tiny", Type: target, Adapters: adapters})
	if err != nil {
		return nil, err
	}
	return carryOut(t, plan)
}

func carryOut(t testing.TB, plan *Plan) (*gguf.File, error) {
	t.Helper()
	if _, err := plan.Fetch(t.Context()); err != nil {
		return nil, err
	}
	output := bytes.NewBuffer(make([]byte, 0, plan.Size))
	if err := plan.Write(output); err != nil {
		return nil, err
	}
	if int64(output.Len()) != plan.Size || !bytes.HasPrefix(output.Bytes(), plan.Head) {
		t.Errorf("wrote %d bytes of a planned %d, or another head", output.Len(), plan.Size)
	}
	file, err := gguf.Parse(output.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return file, nil
}

// compareWithGolden describes conversions as testdata/generate.py described
// those by llama.cpp's converter and llama-quantize.
func compareWithGolden(t *testing.T, name string, folder Folder, targets ...quant.Type) {
	compareConversions(t, name, func(target quant.Type) (*gguf.File, error) { return convert(t, folder, target) }, targets...)
}

func compareConversions(t *testing.T, name string, convert func(quant.Type) (*gguf.File, error), targets ...quant.Type) {
	text, err := os.ReadFile("testdata/" + name + ".golden")
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, target := range Types() {
		if !slices.Contains(targets, target) {
			want = slices.DeleteFunc(want, func(line string) bool { return strings.HasPrefix(line, strings.ToUpper(MixName(target))+": ") })
		}
	}
	var got []string
	var file *gguf.File
	for _, target := range targets {
		if file, err = convert(target); err != nil {
			t.Fatal(err)
		}
		for _, line := range append(describeTensors(file, target == quant.F16), describeKey(file.Metadata, "general.file_type")) {
			got = append(got, strings.ToUpper(MixName(target))+": "+line)
		}
	}
	for key := range file.Metadata {
		if !slices.Contains([]string{"general.name", "general.type", "general.file_type"}, key) {
			got = append(got, describeKey(file.Metadata, key))
		}
	}
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("only llama.cpp has %s", line)
		}
	}
	defaults := []string{
		"tokenizer.ggml.add_space_prefix bool true", "tokenizer.ggml.add_eos_token bool false",
		"gemma2.rope.freq_base float32 0x461c4000", "deepseek2.expert_weights_norm bool false",
	}
	for _, line := range got {
		if !slices.Contains(want, line) && !slices.Contains(defaults, line) {
			t.Errorf("only we have %s", line)
		}
	}
}

func describeKey(metadata gguf.Metadata, key string) string {
	value := reflect.ValueOf(metadata[key])
	if value.Kind() != reflect.Slice {
		value = reflect.ValueOf([]any{metadata[key]})
	}
	items := make([]string, value.Len())
	for i := range items {
		items[i] = fmt.Sprint(value.Index(i))
		if number, ok := value.Index(i).Interface().(float32); ok {
			items[i] = fmt.Sprintf("%#x", math.Float32bits(number))
		}
	}
	text := strings.Join(items, "\n")
	if len(text) > 32 || strings.Contains(text, "\n") {
		text = fmt.Sprintf("sha256:%.8x", sha256.Sum256([]byte(text)))
	}
	return fmt.Sprintf("%s %T %s", key, metadata[key], text)
}

func describeTensors(file *gguf.File, withPowers bool) (lines []string) {
	digest := sha256.New()
	for _, t := range slices.SortedFunc(slices.Values(file.Tensors), func(a, b gguf.Tensor) int { return strings.Compare(a.Name, b.Name) }) {
		shape := t.Shape
		if len(shape) == 2 && shape[1] == 1 { // llama-quantize drops that dimension.
			shape = shape[:1]
		}
		fmt.Fprint(digest, t.Name, " ", t.Type, " ", shape)
		if t.Name != "rope_freqs.weight" && !strings.HasSuffix(t.Name, "ssm_a") {
			digest.Write(t.Data)
			continue
		}
		values := make([]float32, t.Values())
		quant.Decode(t.Type, values, t.Data)
		if withPowers {
			lines = append(lines, t.Name+" "+strings.Trim(fmt.Sprintf("%.4e", values), "[]"))
		}
	}
	return append(lines, fmt.Sprintf("%d tensors sha256:%.8x", len(file.Tensors), digest.Sum(nil)))
}
