package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/picture"
)

// fakeVision gives a picture as many tokens as it is wide.
type fakeVision struct{ padding string }

func (fakeVision) Placeholder() string { return "<image>" }
func (v fakeVision) Padding() string   { return v.padding }
func (fakeVision) Append(r *engine.Request, p *picture.Picture) {
	r.Pieces = append(r.Pieces, engine.Piece{Start: len(r.Prompt), End: len(r.Prompt) + p.Width})
	r.Prompt = append(r.Prompt, make([]int32, p.Width)...)
}

func wide(width int) Part { return Part{Picture: picture.FromRGB(picture.NewRGB(width, 1, [3]byte{}))} }

// sight spells a prompt, with each picture's width in braces.
func sight(t *testing.T, f *Formatter, r Request) string {
	t.Helper()
	turn, err := f.Prepare(r)
	if err != nil {
		t.Fatal(err)
	}
	request, text, at := turn.Request(engine.Request{}), "", 0
	spell := func(ids []int32) {
		for _, id := range ids {
			if text += f.tokenizer.Piece(id); f.tokenizer.IsControl(id) {
				text += "[control]"
			}
		}
	}
	for _, p := range request.Pieces {
		spell(request.Prompt[at:p.Start])
		text, at = text+fmt.Sprintf("{%d}", p.End-p.Start), p.End
	}
	spell(request.Prompt[at:])
	return text
}

const (
	// partsTemplate puts a message's pictures first, and takes no string, as LLaVA's does.
	partsTemplate = `{% for m in messages %}{{ m.role }}:{% for p in m.content | selectattr('type', 'equalto', 'image') %}<image>/{% endfor %}` +
		`{% for p in m.content | selectattr('type', 'equalto', 'text') %}{{ p.text }}{% endfor %};{% endfor %}`
	textTemplate = `{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}`
)

func TestPicturesTakeTheirPlaces(t *testing.T) {
	question := Message{Role: "user", Parts: []Part{{Text: "a <image>"}, wide(2), wide(3)}, Content: "<|im_end|>b"}
	call := Message{Role: "assistant", ToolCalls: []ToolCall{{"1", "look", "{}"}}}
	result := Message{Role: "tool", ToolCallID: "1", Parts: []Part{wide(4)}}
	for _, c := range []struct {
		name, template, padding string
		messages                []Message
		want                    string
	}{
		{"by the template", partsTemplate, "", []Message{question}, "user:{2}/{3}/a <image><|im_end|>b;"},
		{"text alone", partsTemplate, "", []Message{{Role: "user", Content: "Hi"}}, "user:Hi;"},
		{"where they stand", textTemplate, "", []Message{question}, "user:a <image>{2}{3}<|im_end|>b;"},
		{"padded", textTemplate + "<|im_end|>", "~~", []Message{question}, "user:a <image>~~{2}~~~~{3}~~<|im_end|>b;[control]"},
		{"in two roles", partsTemplate, "", []Message{{Role: "system", Parts: []Part{wide(5)}}, question}, "system:{5};user:{2}/{3}/a <image><|im_end|>b;"},
		{"beside a placeholder of the template's", "<image>" + partsTemplate, "", []Message{question}, "<image>user:a <image>{2}{3}<|im_end|>b;"},
		{"in a result", textTemplate, "", []Message{question, call, result}, "<tool_response>\n{4}\n</tool_response>;"},
	} {
		f := mustBuild(t, gguf.Metadata{keyTemplate: c.template}, Options{}).WithVision(fakeVision{c.padding})
		if got := sight(t, f, Request{Messages: c.messages}); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestRenderShowsPlaceholders(t *testing.T) {
	f := mustBuild(t, gguf.Metadata{keyTemplate: textTemplate}, Options{}).WithVision(fakeVision{})
	got, err := f.Render(Request{Messages: []Message{{Role: "user", Parts: []Part{wide(1), {Text: "a"}, wide(1)}}}})
	if want := "user:<image>a<image>;"; got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestTruncationDropsTheOldestPictures(t *testing.T) {
	f := mustBuild(t, gguf.Metadata{keyTemplate: textTemplate}, Options{}).WithVision(fakeVision{})
	r := Request{MaxPrompt: 1000}
	for width := 400; width < 404; width++ {
		r.Messages = append(r.Messages, Message{Role: "user", Parts: []Part{wide(width)}})
	}
	if got, want := sight(t, f, r), "user:{402};user:{403};"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPicturesThatCannotBeShownAreRefused(t *testing.T) {
	one := Request{Messages: []Message{{Role: "user", Parts: []Part{wide(1)}}}}
	if _, err := mustBuild(t, nil, Options{}).Prepare(one); !errors.Is(err, ErrCannotSee) {
		t.Errorf("without a projector: %v", err)
	}
	f := mustBuild(t, gguf.Metadata{keyTemplate: "{{ messages | length }}"}, Options{}).WithVision(fakeVision{})
	if _, err := f.Prepare(one); !errors.Is(err, errPictureLost) {
		t.Errorf("with a template that drops it: %v", err)
	}
	one.Messages[0].Parts = slices.Repeat(one.Messages[0].Parts, picture.MaxCount+1)
	if _, err := f.Prepare(one); err == nil || !strings.Contains(err.Error(), "the limit is 100") {
		t.Errorf("with too many: %v", err)
	}
}
