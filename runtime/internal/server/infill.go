package server

import (
	"cmp"
	"slices"

	"mkbundle/runtime/internal/tokenizer"
)

var errNoInfill = unable("this model has no tokens for filling in the middle; use a code model, such as Qwen's Coder")

// infill completes code between a prefix and a suffix. Editors send what they
// have and rely on the server to cut it, as llama.cpp's does.
func infill(m *Model, body *object, out *response) error {
	marks, ok := m.Tokenizer.Infill()
	if !ok {
		return errNoInfill
	}
	body.require("input_prefix")
	body.require("input_suffix")
	read := func(name string) []int32 { return m.tokensOf(body, name, tokenizer.Options{}) }
	j := m.readSettings(body)
	c := newCompletion(m, j, body)
	code := m.readRepository(body, marks)
	code.prefix, code.suffix = append(read("input_prefix"), read("prompt")...), read("input_suffix")

	context, marked := m.Engine.Context(), len(m.infillPrompt(nil, nil, nil))
	c.cut = code.fit(context - marked - max(1, min(j.MaxTokens, context/4)))
	j.prompts = [][]int32{m.infillPrompt(slices.Concat(code.opening, slices.Concat(code.files...), code.closing), code.prefix, code.suffix)}
	return m.continueText(j, body, c, out)
}

// An infillCode is the tokens of the other files, between their opening and closing, and of the one being edited.
type infillCode struct {
	opening, closing []int32
	files            [][]int32
	prefix, suffix   []int32
}

// fit cuts the code to a number of tokens, and reports whether it had to. Files go
// first, the oldest first and whole, so that the next keystroke finds the rest cached.
// Then goes what is furthest from the cursor, down to three parts of prefix for one of suffix.
func (c *infillCode) fit(room int) (cut bool) {
	room = max(0, room-len(c.opening)-len(c.closing))
	excess := len(c.prefix) + len(c.suffix) - room
	for _, file := range c.files {
		excess += len(file)
	}
	cut = excess > 0
	for ; excess > 0 && len(c.files) > 0; c.files = c.files[1:] {
		excess -= len(c.files[0])
	}
	c.suffix = c.suffix[:min(len(c.suffix), max(room/4, room-len(c.prefix)))]
	c.prefix = c.prefix[max(0, len(c.prefix)+len(c.suffix)-room):]
	return cut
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
func (m *Model) readRepository(body *object, marks tokenizer.Infill) (code infillCode) {
	encode := func(text string) []int32 { return m.Tokenizer.Encode(text, tokenizer.Options{}) }
	heading := func(mark int32, name string) []int32 { return append([]int32{mark}, encode(name+"\n")...) }
	if marks.Repository >= 0 {
		code.opening = heading(marks.Repository, "myproject")
	}
	for file := range body.children("input_extra", `an array of {"filename", "text"}`) {
		start := encode("\n\n--- snippet ---\n\n")
		if name := cmp.Or(file.optionalText("filename"), "tmp"); marks.File >= 0 {
			start = heading(marks.File, name)
		}
		code.files = append(code.files, append(start, encode(file.requiredText("text"))...))
	}
	if marks.File >= 0 {
		code.closing = heading(marks.File, "filename")
	}
	return code
}
