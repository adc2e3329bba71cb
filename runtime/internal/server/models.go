package server

import "time"

func health(m *Model, _ *object, out *response) error {
	return out.send(map[string]any{"status": "ok", "backend": m.Backend})
}

// listModels answers in OpenAI's shape under "data" and in Ollama's under "models".
func listModels(m *Model, _ *object, out *response) error {
	type fields = map[string]any
	return out.send(fields{
		"object": "list",
		"data": []fields{{
			"id":       m.Name,
			"aliases":  []string{m.Name},
			"tags":     []string{},
			"object":   "model",
			"created":  time.Now().Unix(),
			"owned_by": "mkbundle",
			"meta": fields{
				"n_vocab":     m.Tokenizer.Size(),
				"n_ctx":       m.Engine.Context(),
				"n_ctx_train": m.TrainedContext,
				"n_params":    m.Parameters,
				"size":        m.Bytes,
			},
		}},
		"models": []fields{{
			"name":         m.Name,
			"model":        m.Name,
			"type":         "model",
			"capabilities": []string{"completion"},
			"details":      fields{"format": "gguf"},
		}},
	})
}
