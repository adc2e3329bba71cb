package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"mkbundle/internal/textfile"
)

// maxLineBytes holds what the server takes of a request with images.
const maxLineBytes = 48 << 20

// Lines reads a text of any length, whichever editor saved it.
type Lines struct {
	source *bufio.Reader
	count  int
	limit  int
}

// NewLines returns a reader that is before the first line.
func NewLines(source io.Reader) *Lines {
	return &Lines{source: bufio.NewReaderSize(textfile.NewReader(source), 64<<10), limit: maxLineBytes}
}

// Count reads the lines that are left, and returns how many there are in all.
func (r *Lines) Count() (int, error) {
	for r.limit = 0; ; {
		if _, err := r.next(); errors.Is(err, io.EOF) {
			return r.count, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// A line has no text if it is too long.
type line struct {
	number  int
	text    string
	tooLong bool
}

func (r *Lines) next() (line, error) {
	var text []byte
	for length := 0; ; {
		part, err := r.source.ReadSlice('\n')
		if length += len(part); length <= r.limit {
			text = append(text, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return line{}, fmt.Errorf("cannot read line %d of the input: %w", r.count+1, err)
		case length == 0:
			return line{}, io.EOF
		}
		if r.count++; length > r.limit {
			return line{number: r.count, tooLong: true}, nil
		}
		return line{number: r.count, text: string(bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r")))}, nil
	}
}

var errBlank = errors.New("the line is empty")

// request returns the chat request that a line stands for, and any id of it.
func (j *Job) request(l line) (request []byte, id json.RawMessage, err error) {
	text := strings.TrimPrefix(l.text, "\uFEFF") // as in files that were joined
	switch trimmed := strings.TrimSpace(text); {
	case l.tooLong:
		return nil, nil, fmt.Errorf("the line is longer than the limit of %d MiB", maxLineBytes>>20)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return nil, nil, errors.New("the line is not Unicode text; save the input as UTF-8")
	case trimmed == "":
		return nil, nil, errBlank
	case j.AllText || trimmed[0] != '{':
		request, err = json.Marshal(map[string]any{"messages": j.messages(text)})
		return request, nil, err
	}
	return j.readRequest([]byte(text))
}

func (j *Job) messages(text string) []map[string]string {
	if j.Instruction != "" {
		text += "\n\n" + j.Instruction
	}
	return []map[string]string{{"role": "user", "content": text}}
}

// readRequest takes the body of a chat request, the same with a "prompt" in place of its
// messages, or a line of OpenAI's Batch API, which has the body inside.
func (j *Job) readRequest(text []byte) (request []byte, id json.RawMessage, err error) {
	const hint = "; --text takes every line as text"
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, nil, fmt.Errorf("the line starts with { and is not valid JSON: %w%s", err, hint)
	}
	if id = fields["custom_id"]; id == nil {
		id = fields["id"]
	}
	if body := fields["body"]; fields["messages"] == nil && bytes.HasPrefix(body, []byte("{")) {
		if url := fields["url"]; url != nil && !bytes.HasSuffix(url, []byte(`/chat/completions"`)) && !bytes.HasSuffix(url, []byte(`\/chat\/completions"`)) {
			return nil, id, fmt.Errorf("the line is for %.80s, and a batch answers only /v1/chat/completions", url)
		}
		text, fields = body, nil
		_ = json.Unmarshal(body, &fields) // It is an object within valid JSON.
	}
	if fields["messages"] != nil {
		return text, id, nil
	}
	var prompt string
	if json.Unmarshal(fields["prompt"], &prompt) != nil || strings.TrimSpace(prompt) == "" {
		return nil, id, errors.New(`the line is JSON, and has neither "messages" nor a text in "prompt"` + hint)
	}
	delete(fields, "prompt")
	if fields["messages"], err = json.Marshal(j.messages(prompt)); err != nil {
		return nil, id, err
	}
	// A schema's text is the model's to read, so no character of it may be escaped.
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(fields)
	return body.Bytes(), id, err
}
