package server

import (
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/tokenizer"
)

// loadOptions are Ollama's options for loading a model, which flags decide here.
var loadOptions = hints{
	"num_ctx": nil, "num_batch": nil, "num_gpu": nil, "main_gpu": nil, "num_thread": nil, "num_keep": nil,
	"use_mmap": nil, "use_mlock": nil, "numa": nil, "low_vram": nil, "draft_num_predict": nil,
}

// readJob reads the settings, most of which are llama.cpp's under "options".
func (o *ollama) readJob(m *Model, body *object) *job {
	options := body.child("options")
	loadOptions.check(options)
	singleReply.check(options)
	limit := 0 // which is none, as any below it
	if options.integer("num_predict", &limit, -2); limit > 0 {
		options.fields["n_predict"] = options.fields["num_predict"]
	}
	j := m.readSettings(options)
	j.stream = true
	body.boolean("stream", &j.stream)
	o.hideTop = readLogProbabilities(body, j, 0)
	return j
}

// maxPrompt returns the length that a conversation is cut to, which Ollama does unless told not to.
func maxPrompt(m *Model, body *object, j *job) int {
	if truncate := true; body.boolean("truncate", &truncate) && !truncate {
		return 0
	}
	return m.promptRoom(j)
}

func chatForOllama(m *Model, body *object, out *response) error {
	o := newOllama(m, body, out)
	o.chat = true
	j, conversation := o.readJob(m, body), readMessages(body, readChatMessage)
	conversation.MaxPrompt = maxPrompt(m, body, j)
	return m.converse(j, body, conversation, o, out)
}

func generateForOllama(m *Model, body *object, out *response) error {
	o, content := newOllama(m, body, out), &contentReader{}
	prompt, suffix := withAttachments(body.optionalText("prompt"), body, content), body.optionalText("suffix")
	question := []chat.Message{{Role: "user", Content: prompt}}
	content.finish(body, question)
	if prompt == "" && suffix == "" {
		body.reject("prompt", "is required")
	}
	j, raw := o.readJob(m, body), false
	body.boolean("raw", &raw)
	switch strings.Join(strings.Fields(body.optionalText("template")), "") {
	case "":
	case "{{.Prompt}}":
		raw = true
	default:
		body.reject("template", "is not supported; format the prompt yourself and set 'raw', or use --chat-template")
	}
	switch _, fills := m.Tokenizer.Infill(); {
	case question[0].Parts != nil && (raw || suffix != ""):
		body.reject("images", "need the chat template, so they cannot go with 'raw' or 'suffix'")
	case suffix != "" && !fills:
		body.reject("suffix", "cannot be used: %v", errNoInfill)
	case suffix != "":
		encode := func(text string) []int32 { return m.Tokenizer.Encode(text, tokenizer.Options{}) }
		j.prompts = [][]int32{m.infillPrompt(nil, encode(prompt), encode(suffix))}
	case raw:
		j.prompts = m.promptsOf(body, "prompt", 1)
	default:
		return o.answerPrompt(m, j, body, question[0], out)
	}
	return m.continueText(j, body, o, out)
}

// answerPrompt puts a prompt through the template, after the tokens of the "context" that an earlier answer gave.
func (o *ollama) answerPrompt(m *Model, j *job, body *object, question chat.Message, out *response) error {
	conversation := readTemplateSettings(body)
	if system := body.optionalText("system"); system != "" {
		conversation.Messages = []chat.Message{{Role: "system", Content: system}}
	}
	conversation.Messages = append(conversation.Messages, question)
	earlier, limit := m.tokensOf(body, "context", tokenizer.Options{}), maxPrompt(m, body, j)
	if m.LockSystem && len(earlier) > 0 { // tokens can spell a system message
		return errSystemLocked
	}
	if err := m.prepareJob(j, body, conversation); err != nil {
		return err
	}
	if j.turn.Pieces != nil { // a context of tokens cannot hold a picture
		if len(earlier) > 0 {
			body.ignore("context")
		}
		return m.run(j, o, out)
	}
	opening, _, _ := splitSpecials(m.Tokenizer, j.turn.Prompt)
	if len(opening) > 0 && len(earlier) > 0 && earlier[0] == opening[0] {
		earlier = earlier[1:]
	}
	if room := max(limit-len(j.turn.Prompt), 0); limit > 0 && len(earlier) > room {
		earlier = earlier[len(earlier)-room/2:] // so that the next turns find their prefix cached
		body.ignore("oldest_messages")
	}
	j.turn.Prompt = slices.Concat(opening, earlier, j.turn.Prompt[len(opening):])
	j.prompts[0], o.returnsContext = j.turn.Prompt, !m.LockSystem
	return m.run(j, o, out)
}
