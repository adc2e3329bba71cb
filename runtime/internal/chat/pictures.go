package chat

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/template"
)

// A Part of a message is a picture, or else text.
type Part struct {
	Text    string
	Picture *picture.Picture
}

// PictureParts returns a part for each picture.
func PictureParts(pictures []*picture.Picture) (parts []Part) {
	for _, p := range pictures {
		parts = append(parts, Part{Picture: p})
	}
	return parts
}

// Vision lays pictures out in a prompt.
type Vision interface {
	// Placeholder is what the model's template writes for a picture.
	Placeholder() string
	// Padding is text that goes on both sides of a picture.
	Padding() string
	// Append adds a picture's tokens to r.Prompt, and its piece to r.Pieces.
	Append(r *engine.Request, p *picture.Picture)
}

// ErrCannotSee refuses a picture for a model that has no projector.
var ErrCannotSee = errors.New("this model reads only text; a model that sees needs its projector, which --mmproj names")

// WithVision returns a formatter that also takes pictures.
func (f *Formatter) WithVision(v Vision) *Formatter {
	seeing := *f
	seeing.vision = v
	return &seeing
}

// Sees reports whether messages may have pictures.
func (f *Formatter) Sees() bool { return f.vision != nil }

// Marks let pictures travel inside text while it is joined, moved and rendered.
// A mark is a random word, so no text can forge one. The zero value is empty.
type Marks struct {
	prefix   string
	pictures []*picture.Picture
}

const markDigits = 8

// Add returns the mark of a picture.
func (k *Marks) Add(p *picture.Picture) string {
	if k.prefix == "" {
		k.prefix = rand.Text()
	}
	k.pictures = append(k.pictures, p)
	return fmt.Sprintf("%s%0*d", k.prefix, markDigits, len(k.pictures)-1)
}

// A slot is the place of a picture in a text.
type slot struct {
	start, end int
	index      int // in Marks.pictures
}

func (k *Marks) find(text string) (slots []slot) {
	for at := 0; k.prefix != ""; {
		i := strings.Index(text[at:], k.prefix)
		if i < 0 {
			break
		}
		start := at + i
		at = min(start+len(k.prefix)+markDigits, len(text))
		if index, err := strconv.Atoi(text[start+len(k.prefix) : at]); err == nil && index >= 0 && index < len(k.pictures) {
			slots = append(slots, slot{start, at, index})
		}
	}
	return slots
}

// Split returns the parts of a text up to its last mark, and the text after that.
func (k *Marks) Split(text string) (parts []Part, rest string) {
	at := 0
	for _, s := range k.find(text) {
		if at < s.start {
			parts = append(parts, Part{Text: text[at:s.start]})
		}
		parts, at = append(parts, Part{Picture: k.pictures[s.index]}), s.end
	}
	return parts, text[at:]
}

// Join puts a separator between texts, but none beside a picture.
func (k *Marks) Join(texts []string, separator string) string {
	var joined strings.Builder
	afterText := false
	for _, text := range texts {
		slots := k.find(text)
		if afterText && (slots == nil || slots[0].start > 0) {
			joined.WriteString(separator)
		}
		joined.WriteString(text)
		afterText = slots == nil || slots[len(slots)-1].end < len(text)
	}
	return joined.String()
}

// mark returns a request whose messages have marks in their content, and no parts.
func (f *Formatter) mark(r Request) (Request, error) {
	if !slices.ContainsFunc(r.Messages, func(m Message) bool { return m.Parts != nil }) {
		return r, nil
	}
	r.Messages = slices.Clone(r.Messages)
	for i, m := range r.Messages {
		var content strings.Builder
		for _, part := range m.Parts {
			if part.Picture != nil {
				part.Text = r.marks.Add(part.Picture)
			}
			content.WriteString(part.Text)
		}
		r.Messages[i].Parts, r.Messages[i].Content = nil, content.String()+m.Content
	}
	switch count := len(r.marks.pictures); {
	case count > 0 && !f.Sees():
		return r, ErrCannotSee
	case count > picture.MaxCount:
		return r, fmt.Errorf("the conversation has %d images, and the limit is %d", count, picture.MaxCount)
	}
	return r, nil
}

// content returns a message's content for the template. Templates know where a
// user's picture goes, but few look for one in another role's message.
func (r Request) content(m Message) template.Value {
	var parts []Part
	rest := m.Content
	if r.listPictures && m.Role == "user" {
		parts, rest = r.marks.Split(m.Content)
	}
	if parts == nil && !r.listTexts {
		return m.text()
	}
	if rest != "" || parts == nil {
		parts = append(parts, Part{Text: rest})
	}
	items := make([]template.Value, len(parts))
	for i, part := range parts {
		item := &template.Dict{}
		item.Set("type", template.Trusted("image"))
		if part.Picture == nil {
			item.Set("type", template.Trusted("text"))
			item.Set("text", Message{Content: part.Text, added: m.added}.text())
		}
		items[i] = item
	}
	return template.List(items...)
}

var errPictureLost = errors.New("the chat template leaves out a message that has an image")

// slots finds a request's pictures in its prompt. Each is there as its mark, or
// as a placeholder that the template has written for an item of a list.
func (f *Formatter) slots(prompt template.Text, r Request) ([]slot, error) {
	if r.marks.pictures == nil {
		return nil, nil
	}
	text, placeholder := prompt.String(), f.vision.Placeholder()
	marked, at := r.marks.find(text), 0
	nextPlaceholder := func() int {
		for {
			i := strings.Index(text[at:], placeholder)
			if i < 0 {
				return -1
			}
			if at += i + len(placeholder); !prompt.HasUntrusted(at-len(placeholder), at) {
				return at - len(placeholder)
			}
		}
	}
	var listed []slot
	for _, m := range r.Messages {
		for _, s := range r.marks.find(m.Content) {
			if slices.ContainsFunc(marked, func(other slot) bool { return other.index == s.index }) {
				continue
			}
			start := nextPlaceholder()
			if start < 0 || m.Role != "user" {
				return nil, errPictureLost
			}
			listed = append(listed, slot{start, start + len(placeholder), s.index})
		}
	}
	if listed != nil && nextPlaceholder() >= 0 {
		return nil, errPictureLost // There is no telling which is whose.
	}
	return slices.SortedFunc(slices.Values(append(marked, listed...)), func(a, b slot) int { return a.start - b.start }), nil
}
