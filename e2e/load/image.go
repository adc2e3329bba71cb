package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"io"
	"math/rand/v2"
	"time"
)

// runImages shows each server a new JPEG in every round.
func runImages(ctx context.Context, s settings, servers []*server, output io.Writer) error {
	title := fmt.Sprintf("image: %d by %d pixels", s.image.X, s.image.Y)
	return takeTurns(s, servers, output, title, func() (func(*server) (look, error), error) {
		file, err := newJPEG(s.image)
		return func(to *server) (look, error) { return to.look(ctx, file) }, err
	})
}

// newJPEG returns a gradient with noise, which no cache has seen.
func newJPEG(size image.Point) ([]byte, error) {
	m := image.NewRGBA(image.Rectangle{Max: size})
	for y := range size.Y {
		for x := range size.X {
			m.SetRGBA(x, y, color.RGBA{byte(x * 255 / size.X), byte(y * 255 / size.Y), byte(rand.IntN(64)), 255})
		}
	}
	var file bytes.Buffer
	err := jpeg.Encode(&file, m, nil)
	return file.Bytes(), err
}

func (s *server) look(ctx context.Context, file []byte) (look, error) {
	type fields = map[string]any
	content := []fields{
		{"type": "image_url", "image_url": fields{"url": "data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(file)}},
		{"type": "text", "text": "What do you see?"},
	}
	start := time.Now()
	body, err := s.post(ctx, "/v1/chat/completions", fields{"messages": []fields{{"role": "user", "content": content}}, "max_tokens": 1, "cache_prompt": false})
	if err != nil {
		return look{}, err
	}
	defer body.Close()
	var answer event
	err = json.NewDecoder(body).Decode(&answer)
	return look{seconds: time.Since(start).Seconds(), tokens: answer.Timings.Prompt}, err
}
