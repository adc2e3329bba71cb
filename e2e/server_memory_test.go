//go:build full

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"mkbundle/e2e/internal/harness"
)

// memoryBound is what docs/server.md states. The tiny model's weights and cache are nothing beside it.
const memoryBound = 512 << 20

func repeated(count int, item func(i int) any) []any {
	items := make([]any, count)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func manyTools(salt int) []any {
	return repeated(128, func(i int) any {
		properties := harness.JSON{}
		for j := range 5 {
			properties[fmt.Sprint("field_", i, "_", j)] = harness.JSON{"type": []string{"string", "integer"}[j%2], "description": "A field."}
		}
		return harness.JSON{"type": "function", "function": harness.JSON{
			"name": fmt.Sprint("tool_", salt, "_", i), "parameters": harness.JSON{"type": "object", "properties": properties, "additionalProperties": true},
		}}
	})
}

func largeSchema(salt int) harness.JSON {
	properties := harness.JSON{}
	for i := range 3000 {
		properties[fmt.Sprint("property_", salt, "_", i)] = harness.JSON{"type": "string", "minLength": i % 50, "maxLength": 50 + i}
	}
	return harness.JSON{"type": "object", "properties": properties}
}

// A heavyRequest is within every limit but the context, and costs far more than its size, or is as large as may be.
type heavyRequest struct {
	name, path string
	clients    int // that send it at once in a flood
	unread     bool
	body       func(salt int) harness.JSON
}

var hi = []harness.JSON{{"role": "user", "content": "Hi"}}

var heavyRequests = []heavyRequest{
	{"equal tools", "/v1/chat/completions", 64, false, func(int) harness.JSON { return harness.JSON{"messages": hi, "tools": manyTools(0)} }},
	{"distinct tools", "/v1/chat/completions", 16, false, func(salt int) harness.JSON { return harness.JSON{"messages": hi, "tools": manyTools(salt)} }},
	{"an equal schema", "/completion", 100, false, func(int) harness.JSON { return harness.JSON{"json_schema": largeSchema(0)} }},
	{"distinct schemas", "/completion", 16, false, func(salt int) harness.JSON { return harness.JSON{"json_schema": largeSchema(salt)} }},
	{"a long enum", "/completion", 4, false, func(salt int) harness.JSON {
		words := repeated(100_000, func(i int) any { return fmt.Sprintf("%x", uint32(i+salt)*2654435761) })
		return harness.JSON{"json_schema": harness.JSON{"type": "array", "items": harness.JSON{"enum": words}}}
	}},
	{"many constants", "/completion", 4, false, func(salt int) harness.JSON {
		return harness.JSON{"json_schema": harness.JSON{"oneOf": repeated(3000, func(i int) any { return harness.JSON{"const": i + salt} })}}
	}},
	{"the largest grammars", "/completion", 6, false, func(salt int) harness.JSON {
		return harness.JSON{"grammar": "root ::= " + strings.Repeat(".", 40_000+salt%100)}
	}},
	{"a grammar in every reply", "/completion", 32, true, func(int) harness.JSON {
		return harness.JSON{"n": 128, "max_tokens": 1, "grammar": `root ::= "a" #` + strings.Repeat("x", 1_000_000)}
	}},
	{"probabilities", "/v1/completions", 8, true, func(int) harness.JSON {
		return harness.JSON{"prompt": strings.Repeat("7", 200), "n": 16, "echo": true, "logprobs": 500}
	}},
	{"token ids", "/detokenize", 4, true, func(int) harness.JSON {
		return harness.JSON{"tokens": json.RawMessage("[" + strings.Repeat("9,", 4_000_000) + "9]")}
	}},
	{"a text of many tokens", "/tokenize", 8, true, func(int) harness.JSON { return harness.JSON{"content": strings.Repeat("7 ", 4_000_000)} }},
	{"dense variables", "/v1/chat/completions", 4, false, func(int) harness.JSON {
		lists := json.RawMessage("[" + strings.Repeat(`{"":[1000,2000]},`, 170_000) + "0]")
		return harness.JSON{"messages": hi, "chat_template_kwargs": harness.JSON{"x": lists}}
	}},
	{"stored responses", "/v1/responses", 16, false, func(salt int) harness.JSON {
		long := harness.JSON{"role": "user", "content": strings.Repeat(fmt.Sprint(salt%10, " "), 1_000_000)}
		return harness.JSON{"input": []any{long, harness.JSON{"role": "assistant", "content": "Yes"}, hi[0]}, "truncation": "auto"}
	}},
}

func (h heavyRequest) encode(salt int) []byte {
	body := h.body(salt)
	for name, value := range map[string]any{"prompt": "Hi", "max_tokens": 4} {
		if body[name] == nil && (name != "prompt" || strings.HasSuffix(h.path, "/completion")) {
			body[name] = value
		}
	}
	data, _ := json.Marshal(body)
	return data
}

// heavy sends a request, which may be served, told to come back, or too long for the tiny
// context. It returns how to hang up, if the answer is to be left unread until then.
func (s *soak) heavy(h heavyRequest, body []byte) (hangUp func()) {
	status, answer, hangUp := 0, "", func() {}
	if h.unread {
		c := s.dial()
		hangUp = func() { c.Close() }
		go c.Write(rawPost(h.path, body)) //nolint:errcheck // A refusal may come first, and close the connection.
		answer, _ = bufio.NewReader(c).ReadString('\n')
		_, _ = fmt.Sscanf(answer, "HTTP/1.1 %d", &status)
	} else {
		status, answer = s.send(s.t.Context(), h.path, body)
	}
	if status != http.StatusOK && status != http.StatusServiceUnavailable && !strings.Contains(answer, "exceed_context_size_error") {
		s.t.Errorf("%s: got %d %.300s", h.name, status, answer)
	}
	return hangUp
}

// dial returns a closed connection if it fails.
func (s *soak) dial() net.Conn {
	c, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		s.t.Error(err)
		c, _ = net.Pipe()
		c.Close()
	}
	return c
}

func rawPost(path string, body []byte) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

// flood sends every heavy request from all its clients, beside a crowd of connections with the longest headers.
func (s *soak) flood() {
	for range 600 {
		c := s.dial()
		defer c.Close()
		go fmt.Fprintf(c, "GET /health HTTP/1.1\r\nHost: localhost\r\nCookie: %s", strings.Repeat("x", 60<<10)) // It never ends.
	}
	// First one kind at a time, since each would otherwise keep the others out, and then all at once.
	var rounds [][]heavyRequest
	for _, h := range heavyRequests {
		rounds = append(rounds, []heavyRequest{h})
	}
	for _, round := range append(rounds, heavyRequests) {
		var group sync.WaitGroup
		hangUps, start := make(chan func(), 1000), time.Now()
		for _, h := range round {
			for client := range max(1, h.clients*2/(1+min(len(round), 4))) {
				group.Go(func() { hangUps <- s.heavy(h, h.encode(client)) })
			}
		}
		group.Wait()
		s.t.Logf("%d kinds from %s: %v, and a peak so far of %d MiB", len(round), round[0].name, time.Since(start).Round(time.Millisecond), s.peakMemory()>>20)
		for len(hangUps) > 0 {
			(<-hangUps)()
		}
	}
}

// sendMoreAndLeave follows a request that would fill the context with a stray CRLF.
func (s *soak) sendMoreAndLeave(random *rand.Rand) {
	c := s.dial()
	defer c.Close()
	_, _ = c.Write(rawPost("/completion", []byte(`{"prompt": "Go on", "n": 2, "ignore_eos": true}`))) // the server may be full
	time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
	_, _ = c.Write([]byte("\r\n"))
}

// peakMemory returns the most that the server has had resident, or zero where the system does not say.
func (s *soak) peakMemory() (bytes int) {
	if runtime.GOOS != "linux" {
		return 0
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, scanErr := fmt.Sscan(peak, &bytes); scanErr != nil {
		s.t.Fatalf("the server's peak memory is unknown: %v, %v", err, scanErr)
	}
	return bytes << 10
}
