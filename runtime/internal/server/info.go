package server

import (
	"net/http"
	"time"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
)

// The routes that describe the model and what it is doing.

func health(m *Model, _ *object, out *response) error {
	return out.send(fields{"status": "ok", "backend": m.Backend})
}

// listModels answers in OpenAI's shape under "data" and in Ollama's under "models".
func listModels(m *Model, _ *object, out *response) error {
	if isAnthropicClient(out) {
		return out.send(fields{"data": []fields{m.describeForAnthropic()}, "has_more": false, "first_id": m.Name, "last_id": m.Name})
	}
	return out.send(fields{
		"object": "list",
		"data":   []fields{m.describe()},
		"models": []fields{{
			"name":         m.Name,
			"model":        m.Name,
			"type":         "model",
			"capabilities": []string{m.capability()},
			"details":      fields{"format": "gguf"},
		}},
	})
}

// showModel answers for any name, as the routes that run the model do.
func showModel(m *Model, _ *object, out *response) error {
	if isAnthropicClient(out) {
		return out.send(m.describeForAnthropic())
	}
	return out.send(m.describe())
}

// isAnthropicClient decides the shape of the routes that both APIs have.
func isAnthropicClient(out *response) bool { return out.request.Header.Get("Anthropic-Version") != "" }

func (m *Model) describeForAnthropic() fields {
	return fields{
		"type": "model", "id": m.Name, "display_name": m.Name, "lifecycle": "active",
		"created_at": time.Unix(0, 0).UTC(), "max_input_tokens": m.Engine.Context(),
	}
}

func (m *Model) describe() fields {
	return fields{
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
	}
}

func (m *Model) capability() string {
	switch {
	case !m.Engine.Embeds():
		return "completion"
	case m.Engine.Pooling() == model.RankPooling:
		return "rerank"
	}
	return "embedding"
}

func properties(m *Model, _ *object, out *response) error {
	var template string
	if m.Chat != nil {
		template = m.Chat.Source()
	}
	return out.send(fields{
		"default_generation_settings": fields{
			"n_ctx":  m.Engine.Context(),
			"params": describeSettings(&job{Request: m.Defaults, format: m.Format}),
		},
		"total_slots":   m.Engine.Stats().Parallel,
		"model_alias":   m.Name,
		"model_path":    m.Name, // where the file lies is none of a client's business
		"backend":       m.Backend,
		"modalities":    fields{"vision": false, "audio": false},
		"chat_template": template,
		"bos_token":     m.Tokenizer.Spelling(m.Tokenizer.BOS()),
		"eos_token":     m.Tokenizer.Spelling(m.Tokenizer.EOS()),
		"build_info":    m.fingerprint(),
		"is_sleeping":   false,
	})
}

// listSlots shows the running requests as llama.cpp's slots, though none owns a place.
func listSlots(m *Model, _ *object, out *response) error {
	stats := m.Engine.Stats()
	if out.request.URL.Query().Get("fail_on_no_slot") != "" && len(stats.Running) >= stats.Parallel {
		return refuse(http.StatusServiceUnavailable, "no slot available")
	}
	slots := make([]fields, max(stats.Parallel, len(stats.Running)))
	for i := range slots {
		var running engine.RunningStats
		busy := i < len(stats.Running)
		if busy {
			running = stats.Running[i]
		}
		slots[i] = fields{
			"id": i, "n_ctx": m.Engine.Context(), "is_processing": busy,
			"n_prompt_tokens": running.Prompt, "n_prompt_tokens_processed": min(running.Computed, running.Prompt),
			"next_token": []fields{{"has_next_token": busy, "n_decoded": running.Generated}},
		}
	}
	return out.send(slots)
}
