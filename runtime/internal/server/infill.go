package server

import (
	"cmp"
	"slices"

	"mkbundle/runtime/internal/tokenizer"
)

var errNoInfill = unable("this model has no tokens for filling in the middle; use a code model, such as Qwen's Coder")

// infill completes code between a prefix and a suffix. llama.cpp cuts both to fit
// a batch; here they are whole, or refused.
func infill(m *Model, body *object, out *response) error {
	marks, ok := m.Tokenizer.Infill()
	if !ok {
		return errNoInfill
	}
	body.require("input_prefix")
	body.require("input_suffix")
	read := func(name string) []int32 { return m.tokensOf(body, name, tokenizer.Options{}) }
	context := m.readRepository(body, marks)
	prefix := append(read("input_prefix"), read("prompt")...)
	return m.completePrompts([][]int32{m.infillPrompt(context, prefix, read("input_suffix"))}, body, out)
}

func (m *Model) infillPrompt(context, prefix, suffix []int32) []int32 {
	marks, _ := m.Tokenizer.Infill()
	var start []int32
	if m.Tokenizer.AddsBOS() {
		start = []int32{m.Tokenizer.BOS()}
	}
	return slices.Concat(start, context, []int32{marks.Prefix}, prefix, []int32{marks.Suffix}, suffix, []int32{marks.Middle})
}

// readRepository lays out the other files in Qwen2.5-Coder's pattern, with llama.cpp's placeholder names.
func (m *Model) readRepository(body *object, marks tokenizer.Infill) (tokens []int32) {
	add := func(mark int32, text string) {
		if mark >= 0 {
			tokens = append(tokens, mark)
		}
		tokens = append(tokens, m.Tokenizer.Encode(text, tokenizer.Options{})...)
	}
	const noMark = -1
	if marks.Repository >= 0 {
		add(marks.Repository, "myproject\n")
	}
	for file := range body.children("input_extra", `an array of {"filename", "text"}`) {
		if name := cmp.Or(file.optionalText("filename"), "tmp"); marks.File >= 0 {
			add(marks.File, name+"\n")
		} else {
			add(noMark, "\n\n--- snippet ---\n\n")
		}
		add(noMark, file.requiredText("text"))
	}
	if marks.File >= 0 {
		add(marks.File, "filename\n")
	}
	return tokens
}
