package server

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
)

func TestEverySamplerHasItsFields(t *testing.T) {
	m := (&parrot{}).model(t)
	body := parse(t, `{"typical":0.1,"nsigma":2,"min_keep":3,"xtc_probability":0.4,"xtc_threshold":0.5,"dynatemp_range":6,"dynatemp_exponent":7,
		"repetition_penalty":8,"repetition_penalty_range":9,"dry_multiplier":10,"dry_base":11,"dry_allowed_length":12,"dry_penalty_last_n":13,
		"dry_sequence_breakers":"[\"a\",\"b\"]","mirostat_mode":2,"mirostat_tau":14,"mirostat_eta":15,"adaptive_target":0.16,"adaptive_decay":0.17,
		"samplers":["temp","tfs_z","top-k"],"min_tokens":18,"stop_token_ids":[19],"n_indent":20,"t_max_predict_ms":21,"max_new_tokens":22}`)
	body.ignored = new(ignoredSet)
	want := engine.Request{MinTokens: 18, StopTokens: []int32{19}, MinIndent: 20, TimeLimit: 21 * time.Millisecond, MaxTokens: 22, Sampling: sample.Params{
		Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, Seed: sample.RandomSeed,
		TypicalP: 0.1, TopNSigma: 2, MinKeep: 3, XTCProbability: 0.4, XTCThreshold: 0.5, DynamicRange: 6, DynamicExponent: 7,
		RepeatPenalty: 8, RepeatLastN: 9, DRYMultiplier: 10, DRYBase: 11, DRYAllowedLength: 12, DRYLastN: 13, DRYBreakers: []string{"a", "b"},
		Mirostat: 2, MirostatTau: 14, MirostatEta: 15, AdaptiveTarget: 0.16, AdaptiveDecay: 0.17, Order: sample.Order{sample.Temperature, sample.TopK},
	}}
	if got := m.readSettings(body).Request; body.err != nil || !reflect.DeepEqual(got, want) || (*body.ignored)[0] != "samplers.tfs_z" {
		t.Errorf("got  %+v, %v, %q\nwant %+v", got, body.err, *body.ignored, want)
	}
	if got := m.readSettings(parse(t, `{"samplers":"tk"}`)).Sampling.Order; !reflect.DeepEqual(got, want.Sampling.Order) {
		t.Errorf("the letters tk are %q", got)
	}
}

// coder is a parrot with tokens for filling in the middle.
func coder(says string) *parrot {
	marks := map[string]any{}
	for role, mark := range map[string]byte{"pre": '(', "suf": '|', "mid": ')', "rep": '#', "sep": '/'} {
		marks["tokenizer.ggml.fim_"+role+"_token_id"] = uint32(testmodel.FirstByte + mark)
	}
	return &parrot{says: says, metadata: marks}
}

func TestInfillAsEditorsCallIt(t *testing.T) {
	f := serve(t, coder("a\n    b\n  c"))
	got := f.post("/infill", `{"input_prefix":"P\n","input_suffix":"\n","input_extra":[],"prompt":"Q","n_predict":40,"n_indent":4,"id_slot":0,
		"top_k":40,"top_p":0.9,"samplers":["top_k","top_p","infill"],"t_max_prompt_ms":500,"t_max_predict_ms":60000,
		"response_fields":["content","stop_type","truncated","timings/predicted_n","timings/none","content/none"]}`)
	if want := `{"content":"a\n    b\n  ","stop_type":"limit","timings/predicted_n":11,"truncated":false}`; got.parts[0] != want {
		t.Errorf("got %s, want %s", got.parts, want)
	}
	// This is how they fill the cache with other files.
	got = f.post("/infill", `{"input_prefix":"","input_suffix":"","input_extra":[{"text":"T"}],"prompt":"","n_predict":0,"samplers":[],"response_fields":[""]}`)
	if got.status != http.StatusOK || got.parts[0] != "{}" {
		t.Errorf("got %d %s", got.status, got.parts)
	}
}

func TestInfillCutsWhatIsFurthestFromTheCursor(t *testing.T) {
	f := serve(t, coder("ok"))
	digits := func(digit string, count int) string { return strings.Repeat(digit, count) }
	const opening, closing = "#myproject\n", "/filename\n"
	files := `"input_extra":[{"filename":"A","text":"` + digits("1", 150) + `"},{"filename":"B","text":"` + digits("2", 150) + `"}]`
	f.post("/infill", `{"input_prefix":"P","input_suffix":"S",`+files+`}`).
		expect(t, 200, has{"prompt": opening + "/B\n" + digits("2", 150) + closing + "(P|S)", "truncated": "true", "content": "ok"})

	got := f.post("/infill", `{"input_prefix":"`+digits("3", 300)+`P","input_suffix":"S`+digits("4", 300)+`","n_predict":16,`+files+`}`)
	got.expect(t, 200, has{"tokens_evaluated": "240", "truncated": "true"})
	prompt := got.field("prompt")
	if prefix, suffix := strings.Count(prompt, "3"), strings.Count(prompt, "4"); !strings.Contains(prompt, "3P|S4") || prefix/suffix != 3 {
		t.Errorf("got %q", prompt)
	}
}

func TestLlamaCppsExtraEvents(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	const extras = `"stream":true,"return_progress":true,"timings_per_token":true,"max_tokens":2,"cache_prompt":false`
	for path, prompt := range map[string]string{"/completion": `"prompt":"123"`, "/v1/completions": `"prompt":"123"`, chatRoute: hello} {
		got := f.post(path, `{`+prompt+`,`+extras+`}`)
		last := len(got.parts) - 1
		for last > 0 && !strings.Contains(got.parts[last], "prompt_progress") {
			last--
		}
		read := answer{parts: got.parts[last : last+1]}
		if total := read.field("prompt_progress.total"); total == "" || read.field("prompt_progress.processed") != total || !strings.HasSuffix(got.field("timings.predicted_n"), "122") {
			t.Errorf("%s: got %s", path, got.parts)
		}
	}
	f.post("/completion", `{"prompt":"x","n_predict":1,"n_probs":5,"post_sampling_probs":true}`).
		expect(t, 200, has{"completion_probabilities": `[{"bytes":[111],"id":114,"prob":1,"token":"o","top_probs":[{"bytes":[111],"id":114,"prob":1,"token":"o"}]}]`})
}

func TestALazyGrammarHoldsFromItsTrigger(t *testing.T) {
	f := serve(t, &parrot{says: "say <a>zzz"})
	const lazy = `{"prompt":"x","temperature":0,"grammar":"root ::= \"<a>\" \"1\" \"2\"","grammar_lazy":true,"grammar_triggers":`
	for triggers, want := range map[string]string{
		`[{"type":1,"value":"<b>"},{"type":1,"value":"<a"}]`: "say <a>12",
		`[{"type":2,"value":"y (<.>)"}]`:                     "say <a>12",
		`[{"type":3,"value":"s.*(<a>)"}]`:                    "say <a>12",
		`[{"type":3,"value":"<a>"}]`:                         "say <a>zzz",
	} {
		f.post("/completion", lazy+triggers+`}`).expect(t, 200, has{"content": want})
	}
	for triggers, want := range map[string]string{
		`[]`: "at least one", `[{"type":2,"value":"("}]`: "missing closing", `[{"type":2,"value":"a{1000}b{1000}"}]`: "over the limit", `[{"type":4,"value":"a"}]`: "must be 0",
	} {
		f.post("/completion", lazy+triggers+`}`).expectError(t, http.StatusBadRequest, want)
	}
	f.post("/completion", `{"prompt":"x","n_predict":1,"logit_bias":[[1,100]],"preserved_tokens":["<|im_start|>"]}`).expect(t, 200, has{"content": "<|im_start|>"})
}

func TestEchoScoresThePrompt(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	// The parrot expects its own text, from wherever it starts.
	const request = `{"prompt":[100,114,100],"echo":true,"logprobs":1,"max_tokens":0,"cache_prompt":false`
	for _, ending := range []string{`}`, `,"stream":true}`} {
		f.post("/v1/completions", `{"prompt":"123","max_tokens":0}`)
		got := f.post("/v1/completions", request+ending)
		got.expect(t, 200, has{
			"choices.text": "aoa", "choices.logprobs.tokens": `["a","o","a"]`, "choices.logprobs.text_offset": "[0,1,2]",
			"choices.logprobs.token_logprobs": "[null,-0.000001053249,-20.000002]",
			"choices.logprobs.top_logprobs":   `[null,{"o":-0.000001053249},{"a":-20.000002,"k":-0.000001053249}]`,
		})
	}
}

func TestAnAnswerIsWrittenAsItWouldBeEncoded(t *testing.T) {
	var value func(t *rapid.T, depth int) any
	value = func(t *rapid.T, depth int) any {
		inner := rapid.Custom(func(t *rapid.T) any { return value(t, depth-1) })
		switch kind := rapid.IntRange(0, min(5, 2+3*depth)).Draw(t, "kind"); kind {
		case 0:
			return rapid.String().Draw(t, "text")
		case 1:
			return rapid.SampledFrom([]any{nil, fields(nil), []string(nil), []fields{}, json.RawMessage(`{"b":1}`), []float32{1.5}, byteArray("é")}).Draw(t, "leaf")
		case 2:
			return []candidate{{ID: 1}, {Token: "<"}}
		case 3:
			return rapid.SliceOfN(inner, 0, 3).Draw(t, "list")
		case 4:
			return rapid.MapOfN(rapid.String(), inner, 0, 3).Draw(t, "object")
		}
		later := inner.Draw(t, "deferred")
		return deferred(func() any { return later })
	}
	rapid.Check(t, func(t *rapid.T) {
		var got bytes.Buffer
		v, w := value(t, 3), bufio.NewWriter(&got)
		want, err := encode(v)
		if err != nil || writeJSON(w, v) != nil || w.Flush() != nil || got.String() != string(want) {
			t.Fatalf("got %s, want %s, %v", &got, want, err)
		}
	})
}
