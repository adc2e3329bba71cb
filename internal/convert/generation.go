package convert

import (
	"encoding/json"

	"mkbundle/internal/gguf"
)

// generation is generation_config.json: how the model's makers sample from it.
type generation struct {
	Temperature   *float32 `json:"temperature"`
	TopK          *int32   `json:"top_k"`
	TopP          *float32 `json:"top_p"`
	MinP          *float32 `json:"min_p"`
	RepeatPenalty *float32 `json:"repetition_penalty"`
	EndTokens     tokenIDs `json:"eos_token_id"`
	Suppressed    []int32  `json:"suppress_tokens"`
}

func readGeneration(files *reader) (g generation, err error) {
	err = files.json("generation_config.json", &g)
	return g, err
}

func (g generation) describe(metadata gguf.Metadata) {
	setIfGiven(metadata, "general.sampling.temp", g.Temperature)
	setIfGiven(metadata, "general.sampling.top_k", g.TopK)
	setIfGiven(metadata, "general.sampling.top_p", g.TopP)
	setIfGiven(metadata, "general.sampling.min_p", g.MinP)
	setIfGiven(metadata, "general.sampling.penalty_repeat", g.RepeatPenalty)
	if len(g.Suppressed) > 0 {
		metadata[tokenizerPrefix+"suppress_tokens"] = g.Suppressed
	}
}

func setIfGiven[T any](metadata gguf.Metadata, key string, value *T) {
	if value != nil {
		metadata[key] = *value
	}
}

// tokenIDs is written as one number or as a list.
type tokenIDs []int

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if text[0] == '[' || text[0] == 'n' {
		return json.Unmarshal(text, (*[]int)(ids))
	}
	*ids = tokenIDs{0}
	return json.Unmarshal(text, &(*ids)[0])
}
