package server

import (
	"time"

	"mkbundle/runtime/internal/model"
)

// embedForOllama answers with vectors of length one, and truncates unless told not to.
func embedForOllama(m *Model, body *object, out *response) error {
	vectors, err := m.embedPooled(body, embedding{field: "input", norm: euclidean, truncate: true}, out)
	if err != nil {
		return err
	}
	return out.send(fields{
		"model": requestedName(m, body), "embeddings": vectors,
		"total_duration": time.Since(out.start), "load_duration": 0, "prompt_eval_count": out.usage.prompt,
	})
}

// embedOneForOllama is the older route, whose vector is not normalized.
func embedOneForOllama(m *Model, body *object, out *response) error {
	body.optionalText("prompt") // only one text
	vectors, err := m.embedPooled(body, embedding{field: "prompt", norm: -1, truncate: true}, out)
	if err != nil {
		return err
	}
	if len(vectors) == 0 {
		return out.send(fields{"embedding": []float32{}})
	}
	return out.send(fields{"embedding": vectors[0]})
}

// embedPooled returns a vector for each text. A request without any only loads the model.
func (m *Model) embedPooled(body *object, e embedding, out *response) ([][]float32, error) {
	if m.Engine.Embeds() && m.Engine.Pooling() == model.NoPooling {
		return nil, invalid("Ollama's API has one vector for a text, and --pooling none gives one for each token; use /embeddings")
	}
	loadOptions.check(body.child("options"))
	vectors := [][]float32{}
	if !body.has(e.field) || isAmong(body, e.field, []string{`""`, `[]`}) {
		return vectors, body.err
	}
	embeddings, err := m.embed(body, e, out)
	for _, pooled := range embeddings {
		vectors = append(vectors, pooled[0])
	}
	return vectors, err
}
