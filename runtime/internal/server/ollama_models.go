package server

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"mkbundle/internal/gguf"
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

// A modelCard is what Ollama's routes say of a model.
type modelCard struct {
	name              string
	metadata          gguf.Metadata
	parameters, bytes int64
	context           int
	capabilities      []string
	loaded            bool
	gpuBytes          int64
}

func (m *Model) card() modelCard {
	c := modelCard{
		name: m.Name, metadata: m.Metadata, parameters: m.Parameters, bytes: m.Bytes, context: m.Engine.Context(),
		capabilities: []string{m.capability()}, loaded: true, gpuBytes: min(m.GPUBytes, m.Bytes),
	}
	if m.Engine.Embeds() {
		return c
	}
	if m.Chat != nil {
		c.capabilities = append(c.capabilities, "tools")
	}
	if m.Chat != nil && m.Chat.Reasons() {
		c.capabilities = append(c.capabilities, "thinking")
	}
	if _, fills := m.Tokenizer.Infill(); fills {
		c.capabilities = append(c.capabilities, "insert")
	}
	return c
}

// servedCards returns a card for each model of the server.
func servedCards(m *Model) []modelCard { return []modelCard{m.card()} }

func (c modelCard) text(key string) string {
	text, _ := c.metadata.String(key)
	return text
}

// fileTypes names llama.cpp's numbers for general.file_type.
var fileTypes = map[int]string{
	0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L",
	14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S", 17: "Q5_K_M", 18: "Q6_K", 19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S", 22: "IQ3_XS",
	23: "IQ3_XXS", 24: "IQ1_S", 25: "IQ4_NL", 26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M", 30: "IQ4_XS", 31: "IQ1_M",
	32: "BF16", 36: "TQ1_0", 37: "TQ2_0", 38: "MXFP4_MOE", 39: "NVFP4", 40: "Q1_0", 41: "Q2_0", 42: "F8_E4M3",
}

func (c modelCard) details() fields {
	family, level, size := c.text("general.architecture"), "unknown", fmt.Sprintf("%.1fB", float64(c.parameters)/1e9)
	if number, ok := c.metadata.Int("general.file_type"); ok {
		level = cmp.Or(fileTypes[number], level)
	}
	if c.parameters < 1e9 {
		size = fmt.Sprintf("%.2fM", float64(c.parameters)/1e6)
	}
	return fields{"parent_model": "", "format": "gguf", "family": family, "families": []string{family}, "parameter_size": size, "quantization_level": level}
}

// entry describes a model in a list. Clients use the digest only as a key, so it is not one of the weights.
func (c modelCard) entry() fields {
	digest := sha256.Sum256(fmt.Append(nil, c.name, c.parameters, c.bytes))
	return fields{"name": c.name, "model": c.name, "size": c.bytes, "digest": fmt.Sprintf("%x", digest), "details": c.details()}
}

func listTags(m *Model, _ *object, out *response) error {
	models := []fields{}
	for _, c := range servedCards(m) {
		entry := c.entry()
		entry["modified_at"], entry["capabilities"] = ollamaModified, c.capabilities
		models = append(models, entry)
	}
	return out.send(fields{"models": models})
}

func listLoaded(m *Model, _ *object, out *response) error {
	models, never := []fields{}, time.Now().UTC().AddDate(100, 0, 0)
	for _, c := range servedCards(m) {
		if c.loaded {
			entry := c.entry()
			entry["expires_at"], entry["size_vram"], entry["context_length"] = never, c.gpuBytes, c.context
			models = append(models, entry)
		}
	}
	return out.send(fields{"models": models})
}

// showForOllama gives the context that is served in place of the trained one, since clients fill it.
func showForOllama(m *Model, _ *object, out *response) error {
	c, info := m.card(), fields{}
	for key, value := range c.metadata {
		if strings.HasPrefix(key, "tokenizer.") || reflect.TypeOf(value).Kind() == reflect.Slice {
			continue
		}
		if _, err := encode(value); err == nil { // JSON has no infinity
			info[key] = value
		}
	}
	info["general.basename"], info["general.parameter_count"] = cmp.Or(c.text("general.basename"), c.name), c.parameters
	info[c.text("general.architecture")+".context_length"] = c.context

	parameters := fmt.Sprintf("%-30s %d", "num_ctx", c.context)
	for _, stop := range m.Defaults.Stop {
		parameters += fmt.Sprintf("\n%-30s %q", "stop", stop)
	}
	// Clients read only which variables a template has, and ours is not in Go's language.
	template := "{{ .Prompt }}"
	if _, fills := m.Tokenizer.Infill(); fills {
		template += "{{ .Suffix }}"
	}
	return out.send(fields{
		"details": c.details(), "model_info": info, "capabilities": c.capabilities, "modified_at": ollamaModified,
		"parameters": parameters, "template": template, "license": c.text("general.license"),
	})
}

// pullForOllama succeeds for a model that is served, since clients pull one to be sure of it.
func pullForOllama(m *Model, body *object, out *response) error {
	name := strings.TrimSuffix(requestedName(m, body), ":latest")
	for _, c := range servedCards(m) {
		if strings.EqualFold(name, strings.TrimSuffix(c.name, ":latest")) {
			return out.send(fields{"status": "success"})
		}
	}
	return refuse(http.StatusNotFound, "this server downloads nothing, and %.100q is not among its models; /api/tags lists them", name)
}

func refuseStoreChange(*Model, *object, *response) error {
	return unable("this server has no store of models to change; 'mkbundle create' makes a bundle")
}
