package server

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// A samplingField is a setting under llama.cpp's name, and then the names that other servers have for it.
type samplingField struct {
	names   string
	number  *float32
	integer *int
	least   int // of an integer
}

func samplingFields(p *sample.Params) []samplingField {
	return []samplingField{
		{names: "temperature", number: &p.Temperature},
		{names: "dynatemp_range", number: &p.DynamicRange},
		{names: "dynatemp_exponent", number: &p.DynamicExponent},
		{names: "top_k", integer: &p.TopK, least: -1},
		{names: "top_p", number: &p.TopP},
		{names: "min_p", number: &p.MinP},
		{names: "typical_p typical typ_p", number: &p.TypicalP},
		{names: "top_n_sigma nsigma", number: &p.TopNSigma},
		{names: "min_keep", integer: &p.MinKeep},
		{names: "xtc_probability", number: &p.XTCProbability},
		{names: "xtc_threshold", number: &p.XTCThreshold},
		{names: "repeat_last_n repetition_penalty_range rep_pen_range", integer: &p.RepeatLastN, least: -1},
		{names: "repeat_penalty repetition_penalty rep_pen", number: &p.RepeatPenalty},
		{names: "presence_penalty", number: &p.PresencePenalty},
		{names: "frequency_penalty", number: &p.FrequencyPenalty},
		{names: "dry_multiplier", number: &p.DRYMultiplier},
		{names: "dry_base", number: &p.DRYBase},
		{names: "dry_allowed_length", integer: &p.DRYAllowedLength},
		{names: "dry_penalty_last_n", integer: &p.DRYLastN, least: -1},
		{names: "mirostat mirostat_mode", integer: &p.Mirostat},
		{names: "mirostat_tau", number: &p.MirostatTau},
		{names: "mirostat_eta", number: &p.MirostatEta},
		{names: "adaptive_target", number: &p.AdaptiveTarget},
		{names: "adaptive_decay", number: &p.AdaptiveDecay},
	}
}

func (m *Model) readSampling(body *object, p *sample.Params) {
	base := p.DRYBase
	for _, field := range samplingFields(p) {
		if name := body.firstOf(field.names); field.number != nil {
			body.number(name, field.number)
		} else {
			body.integer(name, field.integer, field.least)
		}
	}
	if p.DRYBase < 1 {
		p.DRYBase = base // as in llama.cpp
	}
	if name := "dry_sequence_breakers"; body.has(name) {
		p.DRYBreakers = readBreakers(body, name)
	}
	if body.has("samplers") {
		p.Order = readOrder(body)
	}
	readSeed(body, &p.Seed)
	if body.has("logit_bias") {
		p.Bias = m.readBias(body)
	}
}

// readBreakers also takes the array inside a string, as text-generation-webui's clients send it.
func readBreakers(body *object, name string) []string {
	breakers := readTexts(body, name)
	var inner []string
	if body.isText(name) && json.Unmarshal([]byte(breakers[0]), &inner) == nil {
		return inner
	}
	return breakers
}

// readOrder takes an array of names, or a string of letters.
func readOrder(body *object) sample.Order {
	names := readTexts(body, "samplers")
	if body.isText("samplers") {
		names = strings.SplitN(names[0], "", maxItems)
	}
	order, unknown := sample.ParseOrder(names)
	for _, name := range unknown {
		body.ignore("samplers." + name)
	}
	return order
}

// readSeed keeps all 64 bits, which a float would not, and still takes 42.0.
func readSeed(body *object, seed *int64) {
	if body.has("seed") {
		var err error
		if *seed, err = strconv.ParseInt(strings.TrimSuffix(string(body.fields["seed"]), ".0"), 10, 64); err != nil {
			body.reject("seed", "must be an integer of at most 64 bits")
		}
	}
}

// readBias takes OpenAI's {"token": bias} and llama.cpp's [[token, bias]]. A token
// may also be text, which biases each of its tokens, and false bans it.
func (m *Model) readBias(body *object) []sample.Bias {
	const name, forms = "logit_bias", `{"token": bias} or [[token, bias]], where a bias is a number or false`
	var pairs [][]any
	if byToken, ok := body.value(name).(map[string]any); ok {
		for _, key := range slices.Sorted(maps.Keys(byToken)) {
			var token any = key
			if id, err := strconv.Atoi(key); err == nil {
				token = float64(id)
			}
			pairs = append(pairs, []any{token, byToken[key]})
		}
	} else {
		body.read(name, &pairs, forms)
	}

	var biases []sample.Bias
	for _, pair := range pairs {
		if len(pair) != 2 {
			body.reject(name, "must be %s", forms)
			return nil
		}
		add, isNumber := pair[1].(float64)
		if pair[1] == false {
			add = math.Inf(-1)
		} else if !isNumber {
			body.reject(name, "must be %s", forms)
		}
		token, _ := json.Marshal(pair[:1])
		for _, token := range m.promptReader(body, name, "").tokens(token, tokenizer.Options{}) {
			biases = append(biases, sample.Bias{Token: token, Add: float32(add)})
		}
	}
	return biases
}

// describeSampling words the samplers' settings as llama.cpp does.
func describeSampling(p *sample.Params) fields {
	seed := p.Seed
	if !p.Seeded() {
		seed = math.MaxUint32
	}
	type describedBias struct {
		Token int32    `json:"token"`
		Bias  *float32 `json:"bias"` // JSON has no infinity, so a ban is null
	}
	biases := make([]describedBias, len(p.Bias))
	for i, bias := range p.Bias {
		if biases[i].Token = bias.Token; bias != sample.Ban(bias.Token) {
			biases[i].Bias = &p.Bias[i].Add
		}
	}
	settings := fields{"seed": seed, "logit_bias": biases, "samplers": p.Order.Names(), "dry_sequence_breakers": append([]string{}, p.DRYBreakers...)}
	for _, field := range samplingFields(p) {
		if name, _, _ := strings.Cut(field.names, " "); field.number != nil {
			settings[name] = *field.number
		} else {
			settings[name] = *field.integer
		}
	}
	return settings
}
