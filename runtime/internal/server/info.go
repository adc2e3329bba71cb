package server

import (
	"net/http"
	"strings"
	"time"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/registry"
)

// The routes that describe the models and what they are doing.

func (s *Server) health(_ *Model, _ *object, out *response) error {
	if err := s.models().Lost(); err != nil {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return out.send(fields{"status": "ok", "backend": s.models().backend()})
}

// listModels answers in OpenAI's shape under "data" and in Ollama's under "models".
func (s *Server) listModels(_ *Model, _ *object, out *response) error {
	cards := s.models().cards()
	var data, models []fields
	for _, c := range cards {
		data = append(data, c.describe(out))
		models = append(models, fields{"name": c.Name, "model": c.Name, "type": "model", "capabilities": c.kindsAnd("multimodal"), "details": fields{"format": "gguf"}})
	}
	if isAnthropicClient(out) {
		return out.send(fields{"data": data, "has_more": false, "first_id": cards[0].Name, "last_id": cards[len(cards)-1].Name})
	}
	return out.send(fields{"object": "list", "data": data, "models": models})
}

// showModel takes a name as the routes that run a model do.
func (s *Server) showModel(_ *Model, _ *object, out *response) error {
	_, name, _ := strings.Cut(out.request.URL.Path, strings.TrimSuffix(anyModelPath, "*"))
	c, err := s.models().choose(name, registry.Any)
	if err != nil {
		return err
	}
	return out.send(c.describe(out))
}

// isAnthropicClient decides the shape of the routes that both APIs have.
func isAnthropicClient(out *response) bool { return out.request.Header.Get("Anthropic-Version") != "" }

func (c card) describe(out *response) fields {
	if isAnthropicClient(out) {
		return fields{
			"type": "model", "id": c.Name, "display_name": c.Name, "lifecycle": "active",
			"created_at": time.Unix(0, 0).UTC(), "max_input_tokens": c.context,
		}
	}
	description := fields{
		"id":       c.Name,
		"aliases":  append([]string{c.Name}, c.Aliases...),
		"tags":     []string{},
		"object":   "model",
		"created":  time.Now().Unix(),
		"owned_by": "mkbundle",
		"meta": fields{
			"n_vocab":     c.Vocabulary,
			"n_ctx":       c.context,
			"n_ctx_train": c.TrainedContext,
			"n_params":    c.Parameters,
			"size":        c.Bytes,
		},
	}
	if c.oneOfSeveral {
		description["status"] = c.status()
	}
	return description
}

// status has the values of llama.cpp's router.
func (c card) status() fields {
	switch {
	case c.Err != nil:
		return fields{"value": "unloaded", "failed": true}
	case c.engine != nil:
		return fields{"value": "loaded"}
	case c.loading:
		return fields{"value": "loading"}
	}
	return fields{"value": "unloaded"}
}

func (c card) kinds() []string {
	if c.Err != nil {
		return []string{}
	}
	return []string{string(c.Kind)}
}

// kindsAnd adds an API's word for a model that sees.
func (c card) kindsAnd(sees string) []string {
	if c.Sees {
		return append(c.kinds(), sees)
	}
	return c.kinds()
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
		"modalities":    fields{"vision": m.sees(), "audio": false},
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
