package server

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
)

// A contentReader turns the parts of a conversation's messages into text, whichever
// dialect they are in. What the model cannot take becomes a note, since a client sends
// its history again with every turn, and a refusal would end the conversation for good.
type contentReader struct {
	omitted []string // the types of the parts that became notes
	// refusal, if set, refuses the first part that became a note.
	refusal func()
	// definitions has the tools that are defined where a result refers to them.
	definitions map[string]string
}

// read reads a string, or joins the parts of an array by newlines, as llama.cpp does.
func (c *contentReader) read(o *object, name string) string {
	return joinParts(o, name, c.part)
}

func joinParts(o *object, name string, read func(part *object) string) string {
	if o.isText(name) {
		return o.optionalText(name)
	}
	var texts []string
	for part := range o.children(name, "a string or an array of parts") {
		texts = append(texts, read(part))
	}
	return o.join(texts)
}

func (c *contentReader) part(part *object) string {
	switch part.optionalText("type") {
	case "document":
		return titled(c.document(part), part.optionalText("title"), part.optionalText("context"))
	case "search_result":
		return titled(joinParts(part, "content", c.plainPart), part.optionalText("title"), part.optionalText("source"))
	case "file":
		return c.file(part, part.child("file"))
	case "input_file":
		return c.file(part, part)
	case "tool_reference":
		return c.reference(part.requiredText("tool_name"))
	}
	return c.plainPart(part)
}

// plainPart reads a part that holds no others.
func (c *contentReader) plainPart(part *object) string {
	switch part.requiredText("type") {
	case "text", "input_text", "output_text", "reasoning_text", "summary_text":
		return part.requiredText("text")
	case "refusal":
		return part.requiredText("refusal")
	case "image", "image_url", "input_image":
		if part.root.pictures != nil {
			return imagePart(part)
		}
	}
	return c.omit(part)
}

func titled(text string, headings ...string) string {
	headings = slices.DeleteFunc(headings, func(heading string) bool { return heading == "" })
	return strings.Join(append(headings, text), "\n")
}

// document reads one of Anthropic's.
func (c *contentReader) document(part *object) string {
	switch source := part.child("source"); source.optionalText("type") {
	case "text":
		return source.requiredText("data")
	case "content":
		return joinParts(source, "content", c.plainPart)
	}
	return c.omit(part)
}

// file reads one of OpenAI's, if it is text or an image in a data URL.
func (c *contentReader) file(part, file *object) string {
	header, encoded, _ := strings.Cut(file.optionalText("file_data"), ";base64,")
	if strings.HasPrefix(header, "data:image/") && part.root.pictures != nil {
		return readPicture(file, "file_data", encoded)
	} else if !strings.HasPrefix(header, "data:text/") {
		return c.omit(part)
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		file.reject("file_data", "is not valid base64")
	}
	return titled(strings.ToValidUTF8(string(data), "\uFFFD"), file.optionalText("filename"))
}

// reference names a tool, and the first time gives its definition if it is deferred.
func (c *contentReader) reference(name string) string {
	definition := c.definitions[name]
	delete(c.definitions, name)
	return strings.TrimSpace(fmt.Sprintf("The tool %s can now be called. %s", name, definition))
}

// omit returns the note for a part or an item.
func (c *contentReader) omit(part *object) string {
	kind := part.optionalText("type")
	return c.note(kind, func() {
		part.reject("type", "is %.40q, which this model cannot take; it reads only %s", kind, part.readable())
	})
}

func (c *contentReader) note(kind string, refusal func()) string {
	if c.refusal == nil {
		c.refusal = refusal
	}
	c.omitted = append(c.omitted, kind)
	return fmt.Sprintf("[%.40s omitted: the model cannot read it]", kind)
}

// finish places the pictures, and names the notes in the answer's header. Without a history, what is missing is
// the very thing that the client asks about, and nothing is lost by refusing.
func (c *contentReader) finish(body *object, messages []chat.Message) {
	body.placePictures(messages)
	isHistory := func(m chat.Message) bool { return m.Role == "assistant" || m.Role == "tool" }
	if c.refusal != nil && !slices.ContainsFunc(messages, isHistory) {
		c.refusal()
	}
	for _, kind := range c.omitted {
		body.ignore(kind)
	}
}

// dropBillingLine drops the line that Claude Code puts before its system prompt. It is
// meant for Anthropic's servers, and changes from request to request, which loses the cache.
func dropBillingLine(system string) string {
	if strings.HasPrefix(system, "x-anthropic-billing-header:") {
		_, system, _ = strings.Cut(system, "\n")
	}
	return system
}
