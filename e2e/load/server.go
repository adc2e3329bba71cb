package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"
)

// words is the text whose tokens make up the prompts.
const words = "The harbour was quiet before dawn, and a few boats moved out past the light. In the town above, bakers " +
	"opened their doors while children slept. A teacher wrote seven questions about rivers, iron, music and trade on " +
	"her board. Later the market filled with people who argued over fish, paper, wool or bread until evening came."

type server struct {
	url, key string
	tokens   []int32 // of words
}

// prepare learns the server's tokens, and has it touch its weights.
func (s *server) prepare(ctx context.Context) error {
	body, err := s.post(ctx, "/tokenize", map[string]any{"content": words})
	if err != nil {
		return err
	}
	defer body.Close()
	var answer struct{ Tokens []int32 }
	if err := json.NewDecoder(body).Decode(&answer); err != nil || len(answer.Tokens) == 0 {
		return errors.Join(errors.New("/tokenize gave no tokens"), err)
	}
	s.tokens = answer.Tokens
	_, err = s.complete(ctx, s.prompt(-1, 32), 4)
	return err
}

// prompt returns random tokens. Those of neighbouring numbers differ from the first token on.
func (s *server) prompt(number, length int) []int32 {
	random := rand.New(rand.NewPCG(uint64(number), 0))
	prompt := make([]int32, length)
	for i := range prompt {
		prompt[i] = s.tokens[random.IntN(len(s.tokens))]
	}
	prompt[0] = s.tokens[uint(number)%uint(len(s.tokens))]
	return prompt
}

type timing struct {
	firstToken, rest, longestGap time.Duration
}

type event struct {
	Stop    bool
	Error   *struct{ Message string }
	Timings struct {
		Prompt    int `json:"prompt_n"`
		Generated int `json:"predicted_n"`
		Drafted   int `json:"draft_n"`
	}
}

// complete times one streamed request, and fails unless the server did all of its work.
func (s *server) complete(ctx context.Context, prompt []int32, generate int) (timing, error) {
	start := time.Now()
	body, err := s.post(ctx, "/completion", map[string]any{
		"prompt": prompt, "n_predict": generate, "stream": true,
		"temperature": 0, "ignore_eos": true, "cache_prompt": false, "speculative.n_max": 0,
	})
	if err != nil {
		return timing{}, err
	}
	defer body.Close()
	t, final, err := readStream(body, start)
	if did := final.Timings; err == nil && (did.Prompt != len(prompt) || did.Generated != generate || did.Drafted != 0) {
		err = fmt.Errorf("the server computed %d of %d prompt tokens, generated %d of %d and drafted %d", did.Prompt, len(prompt), did.Generated, generate, did.Drafted)
	}
	return t, err
}

func readStream(body io.Reader, start time.Time) (t timing, final event, err error) {
	var previous time.Time
	for lines := bufio.NewReader(body); !final.Stop; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return t, final, fmt.Errorf("the stream broke off: %w", err)
		}
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		if !isData {
			continue
		}
		now := time.Now()
		if err := json.Unmarshal(data, &final); err != nil {
			return t, final, err
		}
		if final.Error != nil {
			return t, final, errors.New(final.Error.Message)
		}
		if previous.IsZero() {
			t.firstToken, previous = now.Sub(start), now
		}
		t.rest, t.longestGap, previous = now.Sub(start)-t.firstToken, max(t.longestGap, now.Sub(previous)), now
	}
	return t, final, nil
}

func (s *server) post(ctx context.Context, path string, body map[string]any) (io.ReadCloser, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+s.key)
	request.Close = true // a server may have dropped a connection that sat idle through another's round
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		message, _ := io.ReadAll(io.LimitReader(response.Body, 400)) // the status says enough without it
		return nil, fmt.Errorf("%s answered %s: %q", path, response.Status, message)
	}
	return response.Body, nil
}
