package server

import (
	"net/http"
	"strings"
)

// An answerFunc answers a request through the response, or returns why it
// cannot. The body of a GET is nil.
type answerFunc func(m *Model, body *object, out *response) error

type route struct {
	name   string // in logs and metrics, whichever spelling was used
	method string
	answer answerFunc
	traits traits
}

type traits uint16

const (
	public          traits = 1 << iota // needs no API key
	static                             // needs no model
	polled                             // is logged only when it fails
	anthropicErrors                    // words errors as Anthropic does
	ollamaErrors                       // words errors as Ollama does
	converses                          // takes a conversation, which may have pictures

	// A route needs a loaded model that generates text, unless it is static or has one of these.
	embeds
	reranks
	infills
	anyKind
	describes // needs the models, but loads none
)

func (r route) is(t traits) bool { return r.traits&t != 0 }

const anyModelPath = "/v1/models/*"

func (s *Server) listRoutes() map[string]route {
	routes := map[string]route{}
	add := func(method, spellings string, answer answerFunc, t traits) {
		if t&converses != 0 {
			answer = takingPictures(answer)
		}
		if method == http.MethodPost {
			answer = namingIgnored(answer)
		}
		paths := strings.Fields(spellings)
		for _, path := range paths {
			routes[path] = route{paths[0], method, answer, t}
		}
	}
	const get, post = http.MethodGet, http.MethodPost

	// OpenAI
	store := &responseStore{intake: s.intake}
	add(post, "/v1/chat/completions /chat/completions", completeChat, converses)
	add(post, "/v1/chat/completions/input_tokens /chat/completions/input_tokens", countTokens(readChat), converses)
	add(post, "/v1/completions", completeText, 0)
	add(post, "/v1/responses /responses", store.respond, converses)
	add(post, "/v1/responses/input_tokens /responses/input_tokens", store.countTokens, converses)
	add(post, "/v1/embeddings", embedForOpenAI, embeds)
	add(get, "/v1/models /models", s.listModels, polled|describes)
	add(get, anyModelPath, s.showModel, polled|describes)

	// Anthropic
	add(post, "/v1/messages", createMessage, anthropicErrors|converses)
	add(post, "/v1/messages/count_tokens", countMessageTokens, anthropicErrors|converses)

	// Ollama
	add(post, "/api/chat", chatForOllama, ollamaErrors|converses)
	add(post, "/api/generate", generateForOllama, ollamaErrors|converses)
	add(post, "/api/embed", embedForOllama, ollamaErrors|embeds)
	add(post, "/api/embeddings", embedOneForOllama, ollamaErrors|embeds)
	add(post, "/api/show", s.showForOllama, ollamaErrors|polled|describes)
	add(post, "/api/pull", s.pullForOllama, ollamaErrors|describes)
	add(post, "/api/create /api/copy /api/push", refuseStoreChange, ollamaErrors|static)
	add(http.MethodDelete, "/api/delete", refuseStoreChange, ollamaErrors|static)
	add(get, "/api/tags", s.listTags, ollamaErrors|polled|describes)
	add(get, "/api/ps", s.listLoaded, ollamaErrors|polled|describes)
	add(get, "/api/version", ollamaVersionOf, ollamaErrors|static|polled)

	// llama.cpp
	add(post, "/completion /completions", complete, 0)
	add(post, "/infill", infill, infills)
	add(post, "/embedding", embedForLlamafile, embeds)
	add(post, "/embeddings", embedForLlamaCpp, embeds)
	add(post, "/v1/rerank /v1/reranking /rerank /reranking", rerank, reranks)
	add(post, "/v2/rerank", rerankForCohere, reranks)
	add(post, "/tokenize", tokenize, anyKind)
	add(post, "/detokenize", detokenize, anyKind)
	add(post, "/apply-template", applyTemplate, converses)
	add(post, "/models/load", confirmLoaded, anyKind)
	add(post, "/models/unload", s.unloadModel, describes)
	add(get, "/health /v1/health", s.health, public|polled|describes)
	add(get, "/props", properties, polled|anyKind)
	add(get, "/slots", listSlots, polled|anyKind)
	add(get, "/metrics", s.metrics.serve, static|polled)

	routes["/"] = route{"/", get, withGreeting(refusePage), public | static | polled}
	if !s.options.NoPage {
		add(post, "/page/markdown", parseMarkdown, static|polled)
		for path, answer := range pageFiles() {
			routes[path] = route{"/", get, answer, public | static | polled}
		}
		if prefix := s.options.Prefix; prefix != "" {
			routes[""] = route{"/", get, redirectTo(prefix + "/"), public | static | polled}
		}
	}
	return routes
}

// namingIgnored lets an answer name in a header what it leaves out of the body.
func namingIgnored(answer answerFunc) answerFunc {
	return func(m *Model, body *object, out *response) error {
		body.ignored = &out.ignored
		return answer(m, body, out)
	}
}

// find returns the route of a path, or one without an answer.
func (s *Server) find(path string) route {
	path, hasPrefix := strings.CutPrefix(path, s.options.Prefix)
	if strings.HasPrefix(path, strings.TrimSuffix(anyModelPath, "*")) {
		path = anyModelPath
	}
	if r, found := s.routes[path]; found && hasPrefix {
		return r
	}
	unknown := route{name: "unknown"}
	if strings.HasPrefix(path, "/v1/messages") {
		unknown.traits = anthropicErrors
	} else if strings.HasPrefix(path, "/api/") {
		unknown.traits = ollamaErrors
	}
	return unknown
}
