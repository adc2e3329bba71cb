package server

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"mkbundle/runtime/internal/registry"
)

// The routes by which Ollama's clients find a server and its models.

// ollamaVersion is the release of Ollama whose API is served. Clients refuse one that is too old.
const ollamaVersion = "0.13.4"

// ollamaModified stands for every model's date, which a bundle does not record.
var ollamaModified = time.Now().UTC()

func ollamaVersionOf(_ *Model, _ *object, out *response) error {
	return out.send(fields{"version": ollamaVersion})
}

// withGreeting answers as Ollama does at the root, unless the client may want the page.
func withGreeting(page answerFunc) answerFunc {
	return func(m *Model, body *object, out *response) error {
		header := out.writer.Header()
		header.Add("Vary", "Accept")
		if accept := out.request.Header.Get("Accept"); accept == "" || strings.Contains(accept, "text/html") {
			return page(m, body, out)
		}
		header.Set("Content-Type", "text/plain; charset=utf-8")
		return out.sendBytes(http.StatusOK, []byte("Ollama is running"))
	}
}

func (c card) capabilities() []string {
	capabilities := c.kindsAnd("vision")
	if c.Kind != registry.Generate {
		return capabilities
	}
	traits := c.traits()
	if traits.Chats {
		capabilities = append(capabilities, "tools")
	}
	if traits.Reasons {
		capabilities = append(capabilities, "thinking")
	}
	if traits.Infills {
		capabilities = append(capabilities, "insert")
	}
	return capabilities
}

// ollamaName also takes "name", which older clients send.
func ollamaName(body *object) string {
	return cmp.Or(body.optionalText("model"), body.optionalText("name"))
}

func (c card) text(key string) string {
	text, _ := c.Metadata.String(key)
	return text
}

// fileTypes names llama.cpp's numbers for general.file_type.
var fileTypes = map[int]string{
	0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L",
	14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S", 17: "Q5_K_M", 18: "Q6_K", 19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S", 22: "IQ3_XS",
	23: "IQ3_XXS", 24: "IQ1_S", 25: "IQ4_NL", 26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M", 30: "IQ4_XS", 31: "IQ1_M",
	32: "BF16", 36: "TQ1_0", 37: "TQ2_0", 38: "MXFP4_MOE", 39: "NVFP4", 40: "Q1_0", 41: "Q2_0", 42: "F8_E4M3",
}

func (c card) details() fields {
	family, level, size := c.text("general.architecture"), "unknown", fmt.Sprintf("%.1fB", float64(c.Parameters)/1e9)
	if number, ok := c.Metadata.Int("general.file_type"); ok {
		level = cmp.Or(fileTypes[number], level)
	}
	if c.Parameters < 1e9 {
		size = fmt.Sprintf("%.2fM", float64(c.Parameters)/1e6)
	}
	return fields{"parent_model": "", "format": "gguf", "family": family, "families": []string{family}, "parameter_size": size, "quantization_level": level}
}

// entry describes a model in a list. Clients use the digest only as a key, so it is not one of the weights.
func (c card) entry() fields {
	digest := sha256.Sum256(fmt.Append(nil, c.Name, c.Parameters, c.Bytes))
	return fields{"name": c.Name, "model": c.Name, "size": c.Bytes, "digest": fmt.Sprintf("%x", digest), "details": c.details()}
}

func (s *Server) listTags(_ *Model, _ *object, out *response) error {
	models := []fields{}
	for _, c := range s.models().cards() {
		if c.Err != nil {
			continue // Ollama's list has no way to say so
		}
		entry := c.entry()
		entry["modified_at"], entry["capabilities"] = ollamaModified, c.capabilities()
		models = append(models, entry)
	}
	return out.send(fields{"models": models})
}

func (s *Server) listLoaded(_ *Model, _ *object, out *response) error {
	models, never := []fields{}, time.Now().UTC().AddDate(100, 0, 0)
	for _, c := range s.models().cards() {
		if c.engine != nil {
			entry := c.entry()
			entry["expires_at"], entry["size_vram"], entry["context_length"] = cmp.Or(c.expires, never).UTC(), c.gpuBytes, c.context
			models = append(models, entry)
		}
	}
	return out.send(fields{"models": models})
}

// showForOllama gives the context that is served in place of the trained one, since clients fill it.
func (s *Server) showForOllama(_ *Model, body *object, out *response) error {
	c, err := s.models().choose(ollamaName(body), registry.Any)
	if err != nil {
		return err
	}
	info, traits := fields{}, c.traits()
	for key, value := range c.Metadata {
		if _, err := encode(value); err == nil { // JSON has no infinity
			info[key] = value
		}
	}
	info["general.basename"], info["general.parameter_count"] = cmp.Or(c.text("general.basename"), c.Name), c.Parameters
	info[c.text("general.architecture")+".context_length"] = c.context

	parameters := fmt.Sprintf("%-30s %d", "num_ctx", c.context)
	for _, stop := range traits.Stop {
		parameters += fmt.Sprintf("\n%-30s %q", "stop", stop)
	}
	// Clients read only which variables a template has, and ours is not in Go's language.
	template := "{{ .Prompt }}"
	if traits.Infills {
		template += "{{ .Suffix }}"
	}
	return out.send(fields{
		"details": c.details(), "model_info": info, "capabilities": c.capabilities(), "modified_at": ollamaModified,
		"parameters": parameters, "template": template, "license": c.text("general.license"),
	})
}

// pullForOllama succeeds for a model that is served, since clients pull one to be sure of it.
func (s *Server) pullForOllama(_ *Model, body *object, out *response) error {
	name := strings.TrimSuffix(ollamaName(body), ":latest")
	isMeant := func(own string) bool {
		return name == "" || strings.EqualFold(name, strings.TrimSuffix(own, ":latest"))
	}
	for _, c := range s.models().cards() {
		if isMeant(c.Name) || slices.ContainsFunc(c.Aliases, isMeant) {
			return out.send(fields{"status": "success"})
		}
	}
	return refuse(http.StatusNotFound, "this server downloads nothing, and %.100q is not among its models; /api/tags lists them", name)
}

func refuseStoreChange(*Model, *object, *response) error {
	return unable("this server has no store of models to change; 'mkbundle create' makes a bundle")
}
