package server

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mkbundle/runtime/internal/backend"
)

func TestUnavailableUntilReady(t *testing.T) {
	m := (&parrot{}).model(t)
	f := listen(t, Options{})
	f.get("/health").expect(t, 503, has{"error.type": "unavailable_error", "error.message": "Loading model"})
	f.post("/completion", `{"prompt":"x"}`).expect(t, 503, nil)
	f.Ready(m)
	f.get("/health").expect(t, 200, has{"status": "ok", "backend": "perch"})
	f.get("/v1/models").expect(t, 200, has{"data.id": "parrot.gguf", "data.meta.n_ctx": "256"})
}

func TestAPortInUse(t *testing.T) {
	first, err := Listen("127.0.0.1", 0)
	must(t, err)
	defer first.Close()
	_, err = Listen("127.0.0.1", first.Addr().(*net.TCPAddr).Port)
	if err == nil || strings.Count(err.Error(), first.Addr().String()) != 1 || !strings.Contains(err.Error(), "--port") {
		t.Errorf("got %v", err)
	}
}

func TestABrokenTemplateStopsOnlyChat(t *testing.T) {
	m := (&parrot{says: "ok"}).model(t)
	m.Chat, m.ChatError = nil, errors.New("unclosed tag")
	f := listen(t, Options{})
	f.Ready(m)
	f.post(chatRoute, `{`+hello+`}`).expectError(t, 400, "unclosed tag")
	f.post("/completion", `{"prompt":"x"}`).expect(t, 200, has{"content": "ok"})
}

// As Python's clients do, this one sends all of its request before it reads.
func TestBodiesAreLimited(t *testing.T) {
	f := serve(t, &parrot{})
	for _, declared := range []int64{2 * maxBodyBytes, -1} {
		r := f.request(http.MethodPost, "/tokenize", strings.Repeat(" ", 2*maxBodyBytes))
		r.ContentLength = declared
		connection, err := net.Dial("tcp", f.address)
		must(t, err)
		defer connection.Close()
		must(t, r.Write(connection))
		response, err := http.ReadResponse(bufio.NewReader(connection), r)
		must(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusRequestEntityTooLarge {
			t.Errorf("with a length of %d, got %s", declared, response.Status)
		}
	}
}

func TestALargeRequestUnderWayDoesNotHoldUpTheNext(t *testing.T) {
	running, gate := make(chan struct{}), make(chan struct{})
	f := serve(t, &parrot{before: func(backend.Span) error { close(running); <-gate; return nil }})
	padding := strings.Repeat(" ", largeBodyBytes)
	var group sync.WaitGroup
	group.Go(func() { f.post("/completion", padding+`{"prompt":"x"}`).expect(t, 200, nil) })
	<-running
	f.post("/tokenize", padding).expect(t, 400, nil)
	f.post("/tokenize", padding+`{}`).expect(t, 200, nil)
	close(gate)
	group.Wait()
}

func TestLogProbabilitiesAreLimited(t *testing.T) {
	f := serve(t, &parrot{says: "ok", context: 16384})
	const request = `{"prompt":"x","n_probs":512`
	f.post("/completion", request+`}`).expectError(t, 400, "over the limit")
	f.post("/completion", request+`,"n_predict":2000}`).expectError(t, 400, "over the limit")
	f.post("/completion", request+`,"n_predict":5}`).expect(t, 200, has{"content": "ok"})
}

func TestAFailureOfTheModelIsReported(t *testing.T) {
	f := serve(t, &parrot{says: "hello", before: func(span backend.Span) error {
		if span.Start == 3 {
			return errors.New("device lost")
		}
		return nil
	}})
	f.post("/completion", `{"prompt":[9,9]}`).expectError(t, 500, "device lost")
	f.post("/completion", `{"prompt":[9,9],"stream":true}`).expect(t, 200, has{"content": "he", "error.type": "server_error"})
}

// stream starts an endless reply and returns once its first event has come.
func (f *fixture) stream() io.ReadCloser {
	response, err := http.DefaultClient.Do(f.request(http.MethodPost, "/completion", `{"prompt":[9],"stream":true,"ignore_eos":true}`))
	must(f.t, err)
	return response.Body
}

func TestAClientThatLeavesEndsItsRequest(t *testing.T) {
	m := (&parrot{before: func(span backend.Span) error {
		if span.Start == testContext-2 {
			t.Error("the reply ran to its end")
		}
		time.Sleep(20 * time.Millisecond)
		return nil
	}}).model(t)
	f := listen(t, Options{})
	f.Ready(m)
	must(t, f.stream().Close())
	f.post("/completion", `{"prompt":[8]}`).expect(t, 200, nil)
}

func TestShutdownFinishesTheRequestsUnderWay(t *testing.T) {
	gate := make(chan struct{})
	f := serve(t, &parrot{before: func(span backend.Span) error {
		if span.Start > 0 {
			<-gate
		}
		return nil
	}})
	events := f.stream()
	defer events.Close()
	go f.stop() //nolint:errcheck // the cleanup checks it
	for {
		connection, err := net.Dial("tcp", f.address)
		if err != nil {
			break
		}
		connection.Close()
	}
	close(gate)
	if data, err := io.ReadAll(events); err != nil || !strings.Contains(string(data), `"stop_type":"limit"`) {
		t.Errorf("the stream was cut: %v", err)
	}
}

func TestGuard(t *testing.T) {
	loopback, open := guard{loopback: true}, guard{}
	named := guard{Options: Options{AllowedHosts: []string{"LLM.example:80", "fd00::1"}, AllowedOrigins: []string{"https://app.example/"}}}
	anyone := guard{Options: Options{AllowedHosts: []string{"*"}, AllowedOrigins: []string{"*"}}, loopback: true}
	for _, c := range []struct {
		guard              guard
		host, origin, flag string
	}{
		{loopback, "127.0.0.1:8080", "", ""},
		{loopback, "LocalHost.:8080", "", ""},
		{loopback, "[::1]:8080", "http://[::1]:8080", ""},
		{loopback, "app.localhost", "", ""},
		{loopback, "evil.example:8080", "http://evil.example:8080", "--allowed-hosts"},
		{loopback, "localhost.evil.example", "", "--allowed-hosts"},
		{loopback, "127.0.0.1.evil.example", "", "--allowed-hosts"},
		{loopback, "localhost:8080", "http://localhost:3000", "--cors-origins"},
		{loopback, "localhost:8080", "null", "--cors-origins"},
		{open, "box.example", "", ""},
		{open, "box.example", "https://evil.example", "--cors-origins"},
		{named, "llm.example", "https://app.example", ""},
		{named, "[fd00::1]:8080", "", ""},
		{named, "box.example", "", "--allowed-hosts"},
		{named, "llm.example", "https://app.example.evil.example", "--cors-origins"},
		{anyone, "evil.example", "null", ""},
	} {
		err := c.guard.admit(http.Header{}, &http.Request{Host: c.host, Header: http.Header{"Origin": {c.origin}}})
		if (err == nil) != (c.flag == "") || err != nil && !strings.Contains(err.Error(), c.flag) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestBrowsers(t *testing.T) {
	f := listen(t, Options{AllowedOrigins: []string{"https://app.example"}})
	r := f.request(http.MethodOptions, chatRoute, "")
	r.Header.Set("Origin", "https://app.example")
	r.Header.Set("Access-Control-Request-Headers", "authorization")
	if a := f.do(r); a.status != 204 || a.header.Get("Access-Control-Allow-Origin") != "https://app.example" || a.header.Get("Access-Control-Allow-Headers") != "authorization" {
		t.Errorf("the preflight got %+v", a)
	}
	r.Header.Set("Origin", "https://evil.example")
	f.do(r).expectError(t, 403, "--cors-origins")

	r = f.request(http.MethodGet, "/health", "")
	r.Host = "evil.example"
	f.do(r).expectError(t, 403, "--allowed-hosts")
}
