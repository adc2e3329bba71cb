package convert

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

const (
	templateFile = "chat_template.jinja"
	templateKey  = "tokenizer.chat_template"
)

// templates is written as one string or as a list of named templates.
type templates []struct {
	Name   string `json:"name"`
	Source string `json:"template"`
}

func (t *templates) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		*t = templates{{Name: "default"}}
		return json.Unmarshal(text, &(*t)[0].Source)
	}
	type plainList templates
	return json.Unmarshal(text, (*plainList)(t))
}

// readTemplates adds the chat templates. A file of their own overrules those in
// the tokenizer's settings.
func readTemplates(files *reader, list templates, metadata gguf.Metadata) error {
	if files.has(templateFile) {
		text, err := files.text(templateFile)
		if err != nil {
			return err
		}
		// Python reads text so, and the model was trained on what Python rendered.
		list = templates{{"default", strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))}}
	} else {
		file := struct {
			List *templates `json:"chat_template"`
		}{&list}
		if err := files.json("chat_template.json", &file); err != nil {
			return err
		}
	}
	var names []string
	for _, template := range list {
		switch name := regexp.MustCompile(`\W`).ReplaceAllString(template.Name, "_"); {
		case name == "default":
			metadata[templateKey] = template.Source
		case name != "" && !slices.Contains(names, name):
			names = append(names, name)
			metadata[templateKey+"."+name], metadata[templateKey+"s"] = template.Source, names
		}
	}
	return nil
}
