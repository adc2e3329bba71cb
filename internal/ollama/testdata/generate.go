//go:build ignore

// Generate records what Ollama's own code renders from the templates and conversations
// in a folder. It needs Ollama's module, so run a copy of it elsewhere:
//
//	go mod init generate && go get github.com/ollama/ollama/template@v0.40.4 && go run generate.go FOLDER
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/ollama/ollama/api"
	"github.com/ollama/ollama/template"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	must(0, os.Chdir(os.Args[1]))
	rendered := map[string][]string{}
	for _, name := range must(filepath.Glob("*.gotmpl")) {
		var conversations []struct {
			Messages []api.Message
			Tools    api.Tools
			Think    *bool `json:"enable_thinking"`
		}
		must(0, json.Unmarshal(must(os.ReadFile("conversations.json")), &conversations)) // Rendering changes them.
		for _, c := range conversations {
			var out strings.Builder
			values := template.Values{Messages: c.Messages, Tools: c.Tools, IsThinkSet: c.Think != nil, Think: c.Think != nil && *c.Think}
			must(0, must(template.Parse(string(must(os.ReadFile(name))))).Execute(&out, values))
			rendered[name] = append(rendered[name], out.String())
		}
	}
	encoder := json.NewEncoder(must(os.Create("rendered.json")))
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	must(0, encoder.Encode(rendered))
}
