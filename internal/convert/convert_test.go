package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/convert/converttest"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

type mutation func(*testing.T, converttest.Folder)

func set(file, key, value string) mutation {
	return func(t *testing.T, f converttest.Folder) { f.SetJSON(t, file, key, json.RawMessage(value)) }
}

func replace(file, old, replacement string) mutation {
	return func(t *testing.T, f converttest.Folder) {
		if !bytes.Contains(f[file], []byte(old)) {
			t.Fatalf("%s has no %q", file, old)
		}
		f[file] = bytes.Replace(f[file], []byte(old), []byte(replacement), 1)
	}
}

func write(file, content string) mutation {
	return func(_ *testing.T, f converttest.Folder) { f[file] = []byte(content) }
}

func remove(file string) mutation {
	return func(_ *testing.T, f converttest.Folder) { delete(f, file) }
}

func newWeights(t *testing.T, f converttest.Folder) { f.SetWeights(t, 1) }

func lastWeight(bits string) mutation {
	return func(_ *testing.T, f converttest.Folder) { copy(f[weightsFile][len(f[weightsFile])-2:], bits) }
}

func cut(file string, length int) mutation {
	return func(_ *testing.T, f converttest.Folder) { f[file] = f[file][:length] }
}

func convertChanged(t *testing.T, fixture string, changes ...mutation) (*gguf.File, error) {
	t.Helper()
	folder := converttest.NewFolder(t, "testdata/"+fixture, 1)
	for _, apply := range changes {
		apply(t, folder)
	}
	return convert(t, Directory(folder.Write(t)), quant.Q8_0)
}

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"

func TestRefuses(t *testing.T) {
	for fixture, cases := range map[string]map[string][]mutation{
		"llama3": {
			"has no config.json":                         {remove(configFile)},
			"config.json: the JSON is damaged":           {cut(configFile, 20)},
			"config.json: this is an HTML page":          {write(configFile, "<!DOCTYPE html>")},
			`"MptForCausalLM" is not supported; these`:   {set(configFile, "architectures", `["MptForCausalLM"]`)},
			`quantized already, by "awq"`:                {set(configFile, "quantization_config", `{"quant_method":"awq"}`)},
			`activation "gelu"`:                          {set(configFile, "hidden_act", `"gelu"`)},
			"num_attention_heads must be":                {set(configFile, "num_attention_heads", "0")},
			"vocab_size must be":                         {set(configFile, "vocab_size", "4000000000")},
			`"hidden_size" has an unexpected value`:      {set(configFile, "hidden_size", "-1")},
			`RoPE scaling "longrope"`:                    {set(configFile, "rope_scaling", `{"type":"longrope"}`)},
			"factors of the linear":                      {set(configFile, "rope_scaling", `{"type":"linear"}`)},
			"partial_rotary_factor":                      {set(configFile, "partial_rotary_factor", "0.5")},
			"layers.2.input_layernorm.weight is missing": {set(configFile, "num_hidden_layers", "3")},
			"has no place":                               {set(configFile, "num_hidden_layers", "1")},
			"shape [96 64], but config.json implies":     {set(configFile, "intermediate_size", "128")},
			`type "BOOL"`:                                {replace(weightsFile, `"BF16"`, `"BOOL"`)},
			"holds NaN":                                  {lastWeight("\xff\xff")},
			"holds +Inf":                                 {lastWeight("\x80\x7f")},
			"model.safetensors: this is a Git LFS":       {write(weightsFile, lfsPointer)},
			"the download is incomplete":                 {cut(weightsFile, 50000)},
			"must be saved as safetensors":               {remove(weightsFile)},
			`shard "gone" is missing`:                    {remove(weightsFile), set(indexFile, "weight_map", `{"a":"gone"}`)},
			"inside the model's folder":                  {remove(weightsFile), set(indexFile, "weight_map", `{"a":"../up"}`)},
			"has no tokenizer.json":                      {remove(tokenizerFile)},
			"tokenizer.json: this is a Git LFS":          {write(tokenizerFile, lfsPointer)},
			`pre-tokenizer "Split, ByteLevel"`:           {replace(tokenizerFile, "{1,3}", "{1,4}")},
			`normalizer "Lowercase"`:                     {set(tokenizerFile, "normalizer", `{"type":"Lowercase"}`)},
			`"WordLevel" tokenizer`:                      {set(tokenizerFile, "model", `{"type":"WordLevel","vocab":{"a":0}}`)},
			"beyond the model's 270":                     {set(configFile, "vocab_size", "270"), newWeights},
		},
		"bert": {
			`activation "relu"`:              {set(configFile, "hidden_act", `"relu"`)},
			`"relative_key" is not`:          {set(configFile, "position_embedding_type", `"relative_key"`)},
			`module "Router"`:                {write("modules.json", `[{"type":"sentence_transformers.models.Router"}]`)},
			`"../config.json" is missing`:    {write("modules.json", `[{"type":"Pooling","path":".."}]`)},
			`pooling "cls_token+max_tokens"`: {set("pooling/config.json", "pooling_mode_max_tokens", "true")},
			"otherwise than BERT's":          {set(tokenizerFile, "normalizer", `{"type":"NFKC"}`)},
			"classifier.weight is missing":   {set(configFile, "architectures", `["BertForSequenceClassification"]`)},
		},
		"gemma3": {
			"query_pre_attn_scalar of 64": {replace(configFile, `"query_pre_attn_scalar": 32`, `"query_pre_attn_scalar": 64`)},
			"bidirectional":               {set(configFile, "use_bidirectional_attention", "true")},
			"lists 1 layers of 4":         {set(configFile, "layer_types", `["full_attention"]`)},
		},
		"gemma2":  {"every other layer": {set(configFile, "layer_types", `["full_attention", "full_attention"]`)}},
		"gemma4":  {"the number of experts must be": {set(configFile, "enable_moe_block", "true")}},
		"gpt2":    {"scale_attn_by_inverse_layer_idx": {set(configFile, "scale_attn_by_inverse_layer_idx", "true")}},
		"gpt-oss": {"swiglu_limit 7": {set(configFile, "swiglu_limit", "10")}},
		"gpt-oss-mxfp4": {
			`bytes of "I8"`: {replace(weightsFile, `"U8"`, `"I8"`)},
			"48 values cannot be MXFP4": {set(configFile, "intermediate_size", "48"), replace("fixture.json", "gate_up_proj_blocks\": [3, 192", "gate_up_proj_blocks\": [3, 96"),
				replace("fixture.json", "gate_up_proj_scales\": [3, 192", "gate_up_proj_scales\": [3, 96"), newWeights},
		},
		"deepseek2": {
			"must equal its mscale_all_dim": {replace(configFile, `"mscale": 0.707`, `"mscale": 1`)},
			"rope_interleave":               {set(configFile, "rope_interleave", "false")},
			`scoring_func "tanh"`:           {set(configFile, "scoring_func", `"tanh"`)},
		},
		"deepseek3-fp8": {
			`type "F8_E5M2"`:                        {replace(weightsFile, "F8_E4M3", "F8_E5M2")},
			"down_proj.weight_scale_inv is missing": {replace(weightsFile, "down_proj.weight_scale_inv", "down_proj.weight_scale_INV")},
			"does not fit an FP8 matrix":            {replace("fixture.json", `down_proj.weight_scale_inv": [1, 2]`, `down_proj.weight_scale_inv": [3, 2]`), newWeights},
		},
		"granitehybrid": {
			`type "sliding_attention"`: {set(configFile, "layer_types", `["mamba", "sliding_attention"]`)},
			"time_step_limit of 0.1":   {set(configFile, "time_step_limit", "[0, 0.1]")},
		},
		"lfm2moe": {"routed_scaling_factor of 1": {set(configFile, "routed_scaling_factor", "2")}},
		"lfm3":    {"needs use_attention_gate": {set(configFile, "use_attention_gate", "false")}},
		"nemotron_h": {
			"lists 3 layers of 4":         {set(configFile, "hybrid_override_pattern", `"M-*"`)},
			"dense layers beside experts": {set(configFile, "hybrid_override_pattern", `"M-*E"`)},
		},
		"qwen3moe": {
			"without norm_topk_prob":                {set(configFile, "norm_topk_prob", "false")},
			"dense layers beside experts":           {set(configFile, "mlp_only_layers", "[0]")},
			"experts.2.gate_proj.weight is missing": {replace(weightsFile, "experts.2.gate_proj", "experts.7.gate_proj")},
		},
		"phi3":   {"must have 8 values": {set(configFile, "partial_rotary_factor", "1")}},
		"qwen35": {"cannot share 4": {replace(configFile, `"linear_num_key_heads": 2`, `"linear_num_key_heads": 4`)}},
		"mistral": {
			"lm_head.weight is missing":          {set(configFile, "tie_word_embeddings", "false")},
			"tokenizer.model: this is a Git LFS": {write(sentencePieceFile, lfsPointer)},
			"truncated or damaged":               {cut(sentencePieceFile, 1000)},
			"unigram":                            {write(sentencePieceFile, "\x0a\x03\x0a\x01a\x12\x00")},
		},
	} {
		for want, changes := range cases {
			if _, err := convertChanged(t, fixture, changes...); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestMetadataVariants(t *testing.T) {
	byteLevel := `{"type":"ByteLevel","add_prefix_space":false}`
	merging := replace(tokenizerFile, `"ignore_merges":true`, `"ignore_merges":false`)
	for _, c := range []struct {
		fixture, key string
		want         any
		changes      []mutation
	}{
		{"mistral", "llama.context_length", uint32(100), []mutation{set(configFile, "sliding_window", "100")}},
		{"llama3", "llama.context_length", uint32(512), []mutation{set(configFile, "sliding_window", "100")}},
		{"llama3", "llama.rope.scaling.type", "linear", []mutation{set(configFile, "rope_scaling", `{"type":"linear","factor":2}`)}},
		// 1 / (1 + 0.1 ln 4)
		{"llama3", "llama.rope.scaling.attn_factor", float32(0.87824886), []mutation{set(configFile, "rope_scaling", `{"type":"yarn","factor":4,"attention_factor":1}`)}},
		{"qwen2", "qwen2.context_length", uint32(64), []mutation{set(configFile, "use_sliding_window", "true")}},
		{"granitehybrid", "granitehybrid.ssm.state_size", uint32(16), []mutation{replace(configFile, "{", `{"time_step_limit": [0.0, Infinity], `)}},
		{"nemotron_h", "nemotron_h.block_count", uint32(4), []mutation{
			set(configFile, "num_hidden_layers", "null"), set(configFile, "layers_block_type", `["linear_attention", "mlp", "full_attention", "mlp"]`),
		}},
		{"lfm2", "lfm2.shortconv.l_cache", uint32(3), []mutation{set(configFile, "layer_types", "null"), set(configFile, "full_attn_idxs", "[1]")}},
		{"bert", "bert.pooling_type", lastPooling, []mutation{write("pooling/config.json", `{"pooling_mode":"lasttoken"}`)}},
		{"llama3", templateKey, "a\nb\n", []mutation{write(templateFile, "\ufeffa\r\nb\r\n")}},
		{"llama3", templateKey, "b", []mutation{remove(templateFile), set("chat_template.json", "chat_template", `"b"`)}},
		{"llama3", "general.sampling.min_p", float32(0.5), []mutation{write("generation_config.json", "\ufeff{\r\n\"min_p\": 0.5}")}},
		{"llama3", tokenizerPrefix + "eot_token_id", uint32(284), []mutation{set("generation_config.json", "eos_token_id", "[282, 284, 9999]")}},
		{"llama3", tokenizerPrefix + "eos_token_id", uint32(281), []mutation{remove("tokenizer_config.json")}},
		{"llama3", tokenizerPrefix + "add_bos_token", false, []mutation{set(tokenizerFile, "post_processor", "null")}},
		{"llama3", tokenizerPrefix + "pre", "llama-bpe", []mutation{write(sentencePieceFile, "IQ== 0\n")}},
		{"llama3", tokenizerPrefix + "pre", "smaug-bpe", []mutation{merging}},
		{"llama3", tokenizerPrefix + "pre", "qwen2", []mutation{merging, replace(tokenizerFile, "{1,3}", "")}},
		{"llama3", tokenizerPrefix + "pre", "qwen35", []mutation{merging, replace(tokenizerFile, `?\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}`, `?[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}`)}},
		{"llama3", tokenizerPrefix + "pre", "gpt-2", []mutation{merging, set(tokenizerFile, "pre_tokenizer", byteLevel)}},
	} {
		file, err := convertChanged(t, c.fixture, c.changes...)
		if err != nil {
			t.Errorf("%s: %v", c.key, err)
		} else if got := file.Metadata[c.key]; got != c.want {
			t.Errorf("%s is %#v, want %#v", c.key, got, c.want)
		}
	}
}

func TestSentencePieceFromTokenizerJSONAlone(t *testing.T) {
	// Only the order of the scores matters, and only of pieces that merging makes.
	mergeOrder := func(m gguf.Metadata) []string {
		tokens, _ := m.Strings(tokenizerPrefix + "tokens")
		types, _ := m.Ints(tokenizerPrefix + "token_type")
		scores, _ := m.Floats(tokenizerPrefix + "scores")
		byScore := map[float32]string{}
		for id, token := range tokens {
			if types[id] == normalToken && len([]rune(token)) > 1 {
				byScore[scores[id]] += token
			}
		}
		var order []string
		for _, score := range slices.Sorted(maps.Keys(byScore)) {
			order = append(order, byScore[score])
		}
		return order
	}
	want, _ := convertChanged(t, "mistral")
	got, err := convertChanged(t, "mistral", remove(sentencePieceFile))
	if err != nil {
		t.Fatal(err)
	}
	order := mergeOrder(want.Metadata)
	want.Metadata[tokenizerPrefix+"scores"], got.Metadata[tokenizerPrefix+"scores"] = order, mergeOrder(got.Metadata)
	if !reflect.DeepEqual(got.Metadata, want.Metadata) || len(order) < 10 {
		t.Errorf("got %v\nwant %v", got.Metadata, want.Metadata)
	}
}

func TestRerankerKeepsItsPooler(t *testing.T) {
	file, err := convertChanged(t, "bert",
		set(configFile, "architectures", `["BertForSequenceClassification"]`), set(configFile, "id2label", `{"0":"relevance"}`),
		replace("fixture.json", `"shapes": {`, `"shapes": {"classifier.weight": [1, 64], "classifier.bias": [1],`), newWeights)
	if err != nil {
		t.Fatal(err)
	}
	for name, shape := range map[string][]int{"cls.weight": {64, 64}, "cls.bias": {64}, "cls.output.weight": {64, 1}, "cls.output.bias": {1}} {
		if tensor, ok := file.Tensor(name); !ok || !slices.Equal(tensor.Shape, shape) {
			t.Errorf("%s is missing or not %v", name, shape)
		}
	}
	if labels, _ := file.Metadata.Strings("bert.classifier.output_labels"); !slices.Equal(labels, []string{"relevance"}) || file.Metadata["bert.pooling_type"] != rankPooling {
		t.Errorf("the labels are %q, and the pooling is %v", labels, file.Metadata["bert.pooling_type"])
	}
}

// Qwen3's embedding models are saved without the wrapper that has the output matrix.
func TestDecoderSavedForEmbedding(t *testing.T) {
	unwrap := func(_ *testing.T, f converttest.Folder) {
		f["fixture.json"] = bytes.ReplaceAll(f["fixture.json"], []byte(`"model.`), []byte(`"`))
	}
	file, err := convertChanged(t, "qwen3", unwrap, newWeights, set(configFile, "tie_word_embeddings", "false"),
		write("modules.json", `[{"type":"Pooling","path":"p"}]`), write("p/config.json", `{"pooling_mode_lasttoken":true}`))
	if err != nil {
		t.Fatal(err)
	}
	if _, ok := file.Tensor("output.weight"); ok || file.Metadata["qwen3.pooling_type"] != lastPooling {
		t.Errorf("there is an output matrix, or the pooling is %v", file.Metadata["qwen3.pooling_type"])
	}
}

func TestRowsThatFitNoBlockStayFloat(t *testing.T) {
	file, err := convertChanged(t, "llama3", set(configFile, "intermediate_size", "40"), newWeights)
	if err != nil {
		t.Fatal(err)
	}
	up, _ := file.Tensor("blk.0.ffn_up.weight")
	down, _ := file.Tensor("blk.0.ffn_down.weight")
	if up.Type != quant.Q8_0 || down.Type != quant.F16 {
		t.Errorf("up is %s and down is %s", up.Type, down.Type)
	}
}

func TestTensorsOfManyChunksKeepTheirOrder(t *testing.T) {
	folder := converttest.NewFolder(t, "testdata/mistral", 1)
	folder.SetJSON(t, configFile, "vocab_size", (maxChunks+2)*chunkValues/64+1)
	folder.SetWeights(t, 1)
	file, err := convert(t, Directory(folder.Write(t)), quant.F16)
	if err != nil {
		t.Fatal(err)
	}
	// The embedding is F16 already, and the first tensor of both files.
	source, embedding := folder[weightsFile], file.Tensors[0].Data
	if !bytes.HasPrefix(source[bytes.Index(source, []byte("}}"))+2:], embedding) || len(embedding) < maxChunks*chunkValues {
		t.Error("the embedding changed")
	}
}

func TestWeightsTooLargeForTheTarget(t *testing.T) {
	for target, fits := range map[quant.Type]bool{quant.F16: false, quant.Q4_0: false, quant.Q8_0: true, quant.BF16: true} {
		if err := checkRange([]float32{1, -1e6}, target); (err == nil) != fits {
			t.Errorf("%s: %v", target, err)
		}
	}
}

// withoutWeights stands for a server from which no shard may be downloaded.
type withoutWeights struct{ Directory }

func (f withoutWeights) Fetch(ctx context.Context, name string) (string, error) {
	if strings.HasSuffix(name, ".safetensors") {
		return "", os.ErrPermission
	}
	return f.Directory.Fetch(ctx, name)
}

func TestPlanningFetchesNoWeights(t *testing.T) {
	folder := withoutWeights{Directory(converttest.NewFolder(t, "testdata/llama3", 2).Write(t))}
	plan, err := NewPlan(t.Context(), folder, Options{Type: quant.F16})
	if err != nil {
		t.Fatal(err)
	}
	if file, err := gguf.ParseHeader(plan.Head, plan.Size); err != nil || file.Tensors[0].Data == nil {
		t.Errorf("the head lacks rope_freqs, or %v", err)
	}
}

func TestWeightsReplacedAfterPlanning(t *testing.T) {
	path := converttest.NewFolder(t, "testdata/llama3", 1).Write(t)
	plan, err := NewPlan(t.Context(), Directory(path), Options{Type: quant.F16})
	if err != nil {
		t.Fatal(err)
	}
	other := converttest.NewFolder(t, "testdata/mistral", 1)[weightsFile]
	if err := os.WriteFile(filepath.Join(path, weightsFile), other, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err = plan.Fetch(t.Context()); err == nil {
		err = plan.Write(io.Discard)
	}
	if err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Error(err)
	}
}
