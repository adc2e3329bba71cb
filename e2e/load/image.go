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
	"text/tabwriter"
	"time"
)

// A look is one answer about an image.
type look struct {
	seconds float64 // from the request to its only token
	tokens  int     // in the prompt
	ratio   float64 // of the last server's time in the same round to this one's
}

// runImages shows each server a new JPEG in every round, after one that is not counted.
func runImages(ctx context.Context, s settings, servers []*server, output io.Writer) error {
	looks := make([][]look, len(servers))
	for number := range 1 + s.rounds {
		file, err := newJPEG(s.image)
		if err != nil {
			return err
		}
		for i, server := range servers {
			l, err := server.look(ctx, file)
			if err != nil {
				return fmt.Errorf("%s: %w", server.url, err)
			}
			looks[i] = append(looks[i], l)
		}
		for _, l := range looks {
			l[number].ratio = looks[len(looks)-1][number].seconds / l[number].seconds
		}
	}
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "image: %d by %d pixels, median of %d rounds\n", s.image.X, s.image.Y, s.rounds)
	fmt.Fprintln(table, "server\tprompt tokens\tfirst token\tvs last\t(range)")
	for i, server := range servers {
		counted, ratio := looks[i][1:], func(l look) float64 { return l.ratio }
		ratios := sorted(counted, ratio)
		fmt.Fprintf(table, "%s\t%d\t%.3f s\t%.2fx\t(%.2f-%.2f)\n", server.url, counted[0].tokens,
			median(counted, func(l look) float64 { return l.seconds }), median(counted, ratio), ratios[0], ratios[len(ratios)-1])
	}
	return table.Flush()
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
