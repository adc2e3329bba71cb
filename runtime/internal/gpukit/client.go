package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// A server is a running bundle.
type server struct {
	*exec.Cmd
	url string
}

// serve starts a bundle on a free port, and passes on what it says until it listens.
func serve(ctx context.Context, bundle string, flags []string) (*server, error) {
	s := &server{Cmd: exec.CommandContext(ctx, bundle, append(flags, "--server", "--port", "0")...)}
	said, err := s.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := s.Start(); err != nil {
		return nil, err
	}
	listening := regexp.MustCompile(`listening on (http://\S+)`)
	for lines := bufio.NewScanner(said); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			s.url = match[1]
			go io.Copy(io.Discard, said) //nolint:errcheck // it ends with the server
			return s, nil
		}
		fmt.Println(lines.Text())
	}
	return nil, errors.Join(errors.New("the server did not start"), s.Wait())
}

func (s *server) stop() {
	_ = s.Process.Kill() // it has answered all that was asked
	_ = s.Wait()
}

// confined reports whether the process has a seccomp filter more than this one.
func (s *server) confined() bool {
	filters := func(process any) string {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%v/status", process))
		return strings.Join(regexp.MustCompile(`Seccomp.*`).FindAllString(string(status), -1), " ")
	}
	theirs := filters(s.Process.Pid)
	return theirs != "" && theirs != filters("self")
}

// candidates is how many log-probabilities are asked for each token.
const candidates = 100

type completion struct {
	Steps   []step `json:"completion_probabilities"`
	Timings struct {
		PromptRate float64 `json:"prompt_per_second"`
	}
}

type step struct {
	ID  int
	Top []struct {
		ID      int
		Logprob float64
	} `json:"top_logprobs"`
}

func (s *server) complete(ctx context.Context, prompt []int, tokens int) (c completion, err error) {
	body, _ := json.Marshal(map[string]any{ // plain data
		"prompt": prompt, "n_predict": tokens, "n_probs": candidates, "temperature": 0, "ignore_eos": true,
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/completion", bytes.NewReader(body))
	if err != nil {
		return c, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return c, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return c, err
	}
	short := func(s step) bool { return len(s.Top) != candidates }
	if json.Unmarshal(text, &c) != nil || len(c.Steps) != tokens || slices.ContainsFunc(c.Steps, short) {
		return c, fmt.Errorf("the server answered %s: %.200s", response.Status, text)
	}
	return c, nil
}
