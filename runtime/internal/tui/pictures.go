package tui

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/picture"
)

// next returns the user's next message: the pictures that wait for it, and a text.
func (c *Chat) next(text string) chat.Message {
	return chat.Message{Role: "user", Parts: chat.PictureParts(c.Pictures), Content: text}
}

func (c *Chat) image(ctx context.Context, path string) error {
	if !c.Formatter.Sees() {
		return chat.ErrCannotSee
	}
	p, err := c.ReadPicture(ctx, path)
	if err != nil {
		return err
	}
	pictures := append(slices.Clip(c.Pictures), p)
	if _, _, err := c.fit(c.now, chat.Message{Role: "user", Parts: chat.PictureParts(pictures), Content: c.attached}); err != nil {
		return fmt.Errorf("with %s, %w", path, err)
	}
	// A damaged file fails now, and not with the message.
	if _, err := p.Digest(ctx); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	c.Pictures = pictures
	c.notef("%s (%d by %d pixels) goes with your next message.", path, p.Width, p.Height)
	return nil
}

// upload is llamafile's command for a text or an image.
func (c *Chat) upload(ctx context.Context, path string) error {
	if _, err := c.ReadPicture(ctx, path); err == nil {
		return c.image(ctx, path)
	}
	return c.read(ctx, path)
}

// A savedContent is a string, or with pictures a list of parts as in OpenAI's API.
type savedContent struct {
	pictures []chat.Part
	text     string
}

type savedPart struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
}

// value returns what is written as JSON.
func (s savedContent) value() any {
	if s.pictures == nil {
		return s.text
	}
	parts := make([]savedPart, len(s.pictures))
	for i, part := range s.pictures {
		parts[i].Type = "image_url"
		parts[i].Image.URL = "data:" + part.Picture.MediaType + ";base64," + base64.StdEncoding.EncodeToString(part.Picture.File())
	}
	if s.text != "" {
		parts = append(parts, savedPart{Type: "text", Text: s.text})
	}
	return parts
}

func (s *savedContent) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &s.text)
	}
	var parts []savedPart
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		if part.Type == "text" {
			s.text += part.Text
			continue
		}
		_, encoded, _ := strings.Cut(part.Image.URL, ";base64,")
		file, err := base64.StdEncoding.DecodeString(encoded)
		p, parseErr := picture.Parse(file)
		if err := errors.Join(err, parseErr); err != nil {
			return err
		}
		s.pictures = append(s.pictures, chat.Part{Picture: p})
	}
	return nil
}
