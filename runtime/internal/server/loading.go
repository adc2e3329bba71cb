package server

import (
	"cmp"
	"slices"
	"time"

	"mkbundle/runtime/internal/registry"
)

// The requests that load and unload a model: those of llama.cpp's router, and Ollama's.

// confirmLoaded has nothing left to do, since a route's model is loaded before it answers.
func confirmLoaded(_ *Model, _ *object, out *response) error {
	return out.send(fields{"success": true})
}

func (s *Server) unloadModel(_ *Model, body *object, out *response) error {
	if err := s.models().dismiss(modelName(body, out), registry.Any); err != nil {
		return err
	}
	return out.send(fields{"success": true})
}

// isEmptyTurn reports whether a request to Ollama's chat or generate has nothing to answer.
func isEmptyTurn(body *object) bool {
	return !slices.ContainsFunc([]string{"messages", "prompt", "suffix", "images"}, func(name string) bool {
		return body.has(name) && !isAmong(body, name, []string{`""`, `[]`})
	})
}

// endsStay reports whether Ollama's keep_alive, which is seconds or a duration, is zero.
func endsStay(body *object) bool {
	const name = "keep_alive"
	if !body.isText(name) {
		return isAmong(body, name, []string{`0`})
	}
	duration, err := time.ParseDuration(body.optionalText(name))
	return err == nil && duration == 0
}

// loadForOllama answers an empty turn, which loads or unloads a model of any kind.
func (s *Server) loadForOllama(r route, body *object, out *response) error {
	name, reason := modelName(body, out), "load"
	c, err := s.models().choose(name, registry.Generate)
	if err != nil {
		c, err = s.models().choose(name, registry.Any)
	}
	if err != nil {
		return err
	}
	if endsStay(body) {
		reason, err = "unload", s.models().dismiss(c.Name, registry.Any)
	} else {
		var release func()
		if _, release, err = s.models().acquire(out.ctx, c.Name, registry.Any); err == nil {
			release()
		}
	}
	if err != nil {
		return err
	}
	o := ollama{model: cmp.Or(name, c.Name), chat: r.name == "/api/chat"}
	object := o.object(ollamaPart{})
	object["done"], object["done_reason"] = true, reason
	return out.send(object)
}
