package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Model is what the store has under one name.
type Model struct {
	Name      string // without host and namespace, and without the tag "latest"
	Weights   []Blob // one GGUF file, or its parts in order
	Adapters  []Blob
	Projector *Blob // for images, or nil
	System    string
	License   string
	Arguments []string // for the runtime, from the parameters
	Notes     []string // for the user: what is left out

	template string // in Go's language
	renderer string // names code of Ollama's that takes the place of a template
	examples []example
}

// An example is a message that the Modelfile puts before every conversation.
type example struct{ Role, Content string }

// Open reads a model's manifest and its small layers. name is [HOST/][NAMESPACE/]NAME[:TAG].
func Open(ctx context.Context, name string) (*Model, error) {
	s, file, err := find(name)
	if err != nil {
		return nil, err
	}
	listed, err := s.readManifest(file)
	if err != nil {
		return nil, err
	}
	m := &Model{Name: path.Base(shortName(name))}
	if listed.Config.Digest != "" {
		listed.Config.MediaType = "config"
		listed.Layers = append(listed.Layers, listed.Config)
	}
	for _, layer := range listed.Layers {
		if err := m.add(ctx, s, layer); err != nil {
			return nil, err
		}
	}
	if len(m.Weights) == 0 {
		return nil, errNoGGUF
	}
	return m, nil
}

func (m *Model) add(ctx context.Context, s store, layer Blob) error {
	kind := strings.TrimPrefix(layer.MediaType, "application/vnd.ollama.image.")
	if kind == "tensor" {
		return errNoGGUF
	}
	if !slices.Contains([]string{"model", "adapter", "projector", "config", "template", "prompt", "system", "license", "params", "messages"}, kind) {
		m.Notes = append(m.Notes, fmt.Sprintf("Its %.60s layer is left out", kind))
		return nil
	}
	if err := s.locate(&layer); err != nil {
		return err
	}
	switch kind {
	case "model":
		m.Weights = append(m.Weights, layer)
		return nil
	case "projector":
		m.Projector = &layer
		return nil
	case "adapter":
		m.Adapters = append(m.Adapters, layer)
		return nil
	}
	data, err := readSmall(layer.Path)
	if err != nil {
		return err
	}
	if err := layer.Verify(ctx); err != nil {
		return err
	}
	if err := m.addText(kind, data); err != nil {
		return fmt.Errorf("its %s layer: %w", kind, err)
	}
	return nil
}

func (m *Model) addText(kind string, data []byte) error {
	switch kind {
	case "template", "prompt":
		m.template = string(data)
	case "system":
		m.System = string(data)
	case "license":
		m.License = strings.TrimPrefix(m.License+"\n"+string(data), "\n")
	case "params":
		return m.addParameters(data)
	case "messages":
		return json.Unmarshal(data, &m.examples)
	case "config":
		var config struct{ Renderer string }
		err := json.Unmarshal(data, &config)
		m.renderer = config.Renderer
		return err
	}
	return nil
}

// flags has the runtime's flag for each parameter that has one.
var flags = map[string]string{
	"temperature": "--temp", "top_k": "--top-k", "top_p": "--top-p", "min_p": "--min-p", "seed": "--seed",
	"repeat_penalty": "--repeat-penalty", "repeat_last_n": "--repeat-last-n",
	"presence_penalty": "--presence-penalty", "frequency_penalty": "--frequency-penalty",
	"num_predict": "-n", "num_ctx": "-c", "stop": "-r",
}

func (m *Model) addParameters(data []byte) error {
	var parameters map[string]any
	if err := json.Unmarshal(data, &parameters); err != nil {
		return err
	}
	var left []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if flags[name] == "" {
			left = append(left, name)
			continue
		}
		values, isList := parameters[name].([]any)
		if !isList {
			values = []any{parameters[name]}
		}
		for _, value := range values {
			text, isText := value.(string)
			number, isNumber := value.(float64)
			if name == "stop" && !isText || name != "stop" && (!isNumber || isList) {
				return fmt.Errorf("%s has the unexpected value %.40v", name, value)
			}
			if isNumber || text != "" {
				m.Arguments = append(m.Arguments, flags[name], cmp.Or(text, strconv.FormatFloat(number, 'f', -1, 64)))
			}
		}
	}
	if len(left) > 0 {
		m.Notes = append(m.Notes, "These parameters are left out: "+strings.Join(left, ", "))
	}
	return nil
}

// Template returns the chat template in Jinja, or "" if the GGUF file's own is right.
// own is that one, if it has any.
func (m *Model) Template(own string) (string, error) {
	template, err := m.chooseTemplate(own)
	if err != nil || len(m.examples) == 0 {
		return template, err
	}
	if template = cmp.Or(template, own); template == "" {
		return "", fmt.Errorf("it has %d messages to open conversations with, and no template for them", len(m.examples))
	}
	var examples []string
	for _, e := range m.examples {
		examples = append(examples, fmt.Sprintf("{'role': %s, 'content': %s}", quote(e.Role), quote(e.Content)))
	}
	return fmt.Sprintf("{%% set lead = 1 if messages[0].role == 'system' else 0 %%}{%% set messages = messages[:lead] + [%s] + messages[lead:] %%}\n%s",
		strings.Join(examples, ", "), template), nil
}

// chooseTemplate prefers Ollama's template, which its user may have written, unless the
// model's own can do more than plain turns: a renderer only imitates that one, and the
// runtime reads calls and reasoning as the model's makers write them.
func (m *Model) chooseTemplate(own string) (string, error) {
	isRich := strings.Contains(own, "tools") || strings.Contains(own, "<think>")
	isPlaceholder := strings.Join(strings.Fields(m.template), "") == "{{.Prompt}}"
	switch {
	case m.renderer != "" && own == "":
		return "", fmt.Errorf("it is formatted by Ollama's own code (the renderer %.40q), and its GGUF file has no template", m.renderer)
	case m.renderer != "" || m.template == "" || own != "" && isPlaceholder:
		return "", nil
	case isRich:
		m.Notes = append(m.Notes, "The chat template is the GGUF file's own, which handles tools or reasoning")
		return "", nil
	}
	template, err := Translate(m.template)
	if err != nil && own != "" {
		m.Notes = append(m.Notes, fmt.Sprintf("The chat template is the GGUF file's own, since Ollama's does not translate: %v", err))
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("its template does not translate to Jinja: %w", err)
	}
	return template, nil
}
