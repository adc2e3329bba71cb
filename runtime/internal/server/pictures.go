package server

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/picture"
)

// maxPictureBodyBytes is the limit of a conversation's body where a model sees. It holds 36 MiB of files.
const maxPictureBodyBytes = 48 << 20

// sentPictures are those of one request to a model that sees.
type sentPictures struct {
	marks chat.Marks
	count int
	bytes int // of the body that they take
}

func (m *Model) sees() bool { return m.Chat != nil && m.Chat.Sees() }

// bodyLimit is known before the body names its model.
func (s *Server) bodyLimit(r route) int {
	if r.is(converses) && slices.ContainsFunc((*s.catalog.Load()).cards(), func(c card) bool { return c.Sees }) {
		return maxPictureBodyBytes
	}
	return maxBodyBytes
}

// takingPictures lets a conversation have pictures if the model sees.
func takingPictures(answer answerFunc) answerFunc {
	return func(m *Model, body *object, out *response) error {
		if m.sees() {
			body.pictures = &sentPictures{}
		} else if body.size() > maxBodyBytes {
			return bodyTooLarge(maxBodyBytes)
		}
		return answer(m, body, out)
	}
}

func (o *object) size() (bytes int) {
	for name, value := range o.fields {
		bytes += len(name) + len(value)
	}
	return bytes
}

// imagePart returns the mark of a part's picture, in OpenAI's or Anthropic's form.
func imagePart(part *object) string {
	switch source := part.child("source"); {
	case part.has("source"):
		if source.optionalText("type") != "base64" {
			source.reject("type", "must be base64; this server fetches no URL and keeps no files")
		}
		return readPicture(source, "data", source.requiredText("data"))
	case part.has("file_id"):
		part.reject("file_id", "cannot be used, since this server keeps no files; send the image as a data URL")
		return ""
	case part.isText("image_url"):
		return readPicture(part, "image_url", part.requiredText("image_url"))
	}
	image := part.child("image_url")
	return readPicture(image, "url", image.requiredText("url"))
}

// readPicture returns the mark of the picture in a field's text, which is a data URL or bare base64.
func readPicture(o *object, name, text string) string {
	sent := o.root.pictures
	if sent.count++; sent.count > picture.MaxCount {
		o.reject(name, "takes the request over the limit of %d images", picture.MaxCount)
	}
	if o.root.err != nil {
		return ""
	}
	sent.bytes += len(text)
	if strings.HasPrefix(text, "data:") {
		_, text, _ = strings.Cut(text, ",")
	}
	file, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		o.reject(name, "must be an image in base64, as in data:image/png;base64,...; this server fetches no URL and reads no path")
		return ""
	}
	p, err := picture.Parse(file)
	if err != nil {
		o.reject(name, "cannot be used: %v", err)
		return ""
	}
	return sent.marks.Add(p)
}

// join puts newlines between a message's texts, and none beside a picture.
func (o *object) join(texts []string) string {
	if sent := o.root.pictures; sent != nil {
		return sent.marks.Join(texts, "\n")
	}
	return strings.Join(texts, "\n")
}

// placePictures turns the marks in messages into parts.
func (o *object) placePictures(messages []chat.Message) {
	sent := o.root.pictures
	if sent == nil {
		return
	}
	// JSON may escape base64's slashes, which are one character in 64.
	if o.root.size()-sent.bytes-sent.bytes/8 > maxBodyBytes && o.root.err == nil {
		o.root.err = refuse(http.StatusRequestEntityTooLarge, "apart from its images, the request's body is over the limit of %d MiB", maxBodyBytes>>20)
	}
	for i, m := range messages {
		if parts, rest := sent.marks.Split(m.Content); parts != nil {
			messages[i].Parts, messages[i].Content = slices.Concat(m.Parts, parts), rest
		}
	}
}

// readable names what the request's model takes.
func (o *object) readable() string {
	if o.root.pictures != nil {
		return "text and images"
	}
	return "text"
}
