package main

import (
	"maps"
	"slices"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/ollama/ollamatest"
	"mkbundle/internal/testkit/testmodel"
)

func TestOllamaAsModel(t *testing.T) {
	w := newWorkspace(t)
	w.addModels()
	store, model := ollamatest.Store(t.TempDir()), string(w.read("model.gguf"))
	w.environment = append(w.environment, "OLLAMA_MODELS="+string(store))
	store.Add(t, "tiny/1b", "model", model, "system", "Be brief.", "template", "<{{ .System }}|{{ .Prompt }}>", "license", "As is.",
		"params", `{"temperature": 0.5, "stop": ["<"]}`)
	store.Add(t, "embed/latest", "model", string(w.read("embed.gguf")), "template", "{{ .Prompt }}", "params", `{"num_ctx": 8192}`)

	wantAll(t, w.do("create ollama:tiny:1b -o model.bin -- --temp 0"), "come from ollama:tiny:1b: -r '<' --temp 0.5")
	w.lists(1, "model.gguf")
	if i := w.inspect(); i.SystemPrompt != "Be brief." || !slices.Equal(i.Arguments, words("-r < --temp 0.5 --temp 0")) ||
		i.Members[templateMember].Size == 0 || i.Members[licenseMember].Size != 6 {
		t.Errorf("it has %q, %q and %q", i.SystemPrompt, i.Arguments, slices.Collect(maps.Keys(i.Members)))
	}
	w.do("create ollama:tiny:1b ollama:embed -o team.bin")
	wantAll(t, w.do("inspect team.bin"), "tiny-1b: ", "Template   its own", "--system-prompt 'Be brief.' -r '<' --temp 0.5", "-c 8192", "models/tiny-1b/LICENSE")

	w.write("template", []byte("{{ messages[0].content }}"))
	bare := tinyModel
	bare.Metadata = gguf.Metadata{"tokenizer.chat_template": ""}
	store.Add(t, "rendered/latest", "model", string(testmodel.Bytes(bare)), "config", `{"renderer": "novel"}`)
	w.refuses("create ollama:rendered -o out", "--chat-template-file")
	w.do("create ollama:rendered -o out --chat-template-file template")
	w.do("create ollama:rendered -o out.gguf")

	store.Write(t, ollamatest.BlobName(model), model[:len(model)-1]+"?")
	w.refuses("create ollama:tiny:1b -o out", "is damaged")
	w.refuses("create ollama:tiny -o out", "which has embed, rendered, tiny:1b")
}
