package server

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"mkbundle/embedded"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
)

func TestKeysGuardAllButHealthAndThePage(t *testing.T) {
	f := listen(t, Options{Keys: []string{"one", "two"}})
	f.Ready((&parrot{}).model(t))
	for path, route := range f.routes {
		open := route.name == "/" || route.name == "/health"
		if a := f.do(f.request(route.method, path, "{}")); (a.status == http.StatusUnauthorized) == open {
			t.Errorf("without a key, %s answers %d", path, a.status)
		}
	}
	f.post(messagesRoute, "{}").expect(t, 401, has{"type": "error", "error.type": "authentication_error"})
	for _, c := range []struct {
		authorization, apiKey string
		status                int
	}{
		{"Bearer one", "", 200}, {"bearer  two", "", 200}, {"one", "", 200}, {"Bearer dummy", "two", 200},
		{"Bearer on", "", 401}, {"Bearer ", "", 401}, {"Bearer one,two", "", 401}, {"", "One", 401},
	} {
		r := f.request(http.MethodGet, "/props", "")
		r.Header = http.Header{"Authorization": {c.authorization}, "X-Api-Key": {c.apiKey}}
		if a := f.do(r); a.status != c.status {
			t.Errorf("%+v: got %d", c, a.status)
		}
	}
}

func TestThePageAndThePrefix(t *testing.T) {
	f := listen(t, Options{Prefix: "/llm"})
	page := f.get("/llm") // through a redirect, and while the model loads
	if page.status != 200 || page.header.Get("Content-Security-Policy") != embedded.WebPolicy {
		t.Fatalf("got %d with %v", page.status, page.header)
	}
	script := regexp.MustCompile(`src="([^"]+\.js)"`).FindStringSubmatch(page.parts[0])
	if kind := f.get("/llm/" + script[1]).header.Get("Content-Type"); !strings.HasPrefix(kind, "text/javascript") {
		t.Errorf("%s is %q", script[1], kind)
	}
	f.Ready((&parrot{}).model(t))
	f.get("/llm/v1/models/any/name").expect(t, 200, has{"id": "parrot.gguf"})
	for _, path := range []string{"/", "/health", "/llmhealth", "/llm/assets/", "/llm/assets/%2e%2e/index.html"} {
		f.get(path).expectError(t, 404, "/llm/v1/chat/completions")
	}
	listen(t, Options{NoPage: true}).get("/").expect(t, 404, nil)
}

func TestThePageGetsMarkdownAsATree(t *testing.T) {
	const route = "/page/markdown"
	f := listen(t, Options{}) // while the model loads
	f.post(route, `{"text":"a\n\n# <b>"}`).expect(t, 200, has{"blocks.1.tag": "h1", "blocks.1.line": "2", "blocks.1.children.0.text": "<b>"})
	f.post(route, `{"text":"`+strings.Repeat("a", maxMarkdownBytes+1)+`"}`).expectError(t, 400, "256 KiB")
	listen(t, Options{Keys: []string{"k"}}).post(route, `{"text":""}`).expect(t, 401, nil)
	listen(t, Options{NoPage: true}).post(route, `{"text":""}`).expect(t, 404, nil)
}

func TestLogsAndMetricsCountWithoutQuoting(t *testing.T) {
	var log bytes.Buffer
	f := listen(t, Options{Keys: []string{"SECRET"}, Log: slog.New(slog.NewJSONHandler(&log, nil))})
	f.Ready((&parrot{says: "SECRET"}).model(t))
	send := func(method, path, body string) answer {
		r := f.request(method, path, body)
		r.Header.Set("X-Api-Key", "SECRET")
		return f.do(r)
	}
	send(http.MethodPost, "/completions?SECRET", `{"prompt":"SECRET"}`).expect(t, 200, nil)
	send(http.MethodPost, chatRoute, `{"messages":[{"role":"SECRET"}]}`).expectError(t, 400, "SECRET")
	send(http.MethodGet, "/SECRET", "").expect(t, 404, nil)
	metrics := send(http.MethodGet, "/metrics", "").parts[0]
	must(t, f.stop())

	for _, line := range []string{
		`mkbundle_requests_total{route="/completion",status="200"} 1`, `mkbundle_requests_total{route="unknown",status="404"} 1`,
		"llamacpp:prompt_tokens_total 6", "llamacpp:tokens_predicted_total 7", "llamacpp:requests_deferred 0",
		"mkbundle_time_to_first_token_seconds_count 1", "mkbundle_kv_capacity_tokens 256",
	} {
		if !strings.Contains(metrics, "\n"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	answer{status: 200, parts: strings.Split(log.String(), "\n")}.expect(t, 200, has{
		"status": "200400404", "prompt_tokens": "6", "generated_tokens": "7", "error": "invalid_request_errornot_found_error",
	})
	if strings.Contains(log.String()+metrics, "SECRET") {
		t.Errorf("a request's text got out:\n%s", &log)
	}
}

// stalled returns a server whose model stops after each prompt until it is released.
func stalled(t *testing.T) (f *fixture, release func()) {
	gate := make(chan struct{})
	f = serve(t, &parrot{before: func(span backend.Span) error {
		if span.Start > 0 {
			<-gate
		}
		return nil
	}})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return f, release
}

func (f *fixture) await(path, field, want string) {
	for f.get(path).field(field) != want {
		time.Sleep(time.Millisecond)
	}
}

func TestAFullQueueRefuses(t *testing.T) {
	f, release := stalled(t)
	events := f.stream()
	defer events.Close()
	f.await("/slots", "is_processing", "true")
	f.get("/slots?fail_on_no_slot=1").expect(t, 503, nil)

	// One more than the queue holds, so exactly one is refused, and before the others end.
	answers := make(chan answer)
	const requests = engine.MaxWaiting/maxReplies + 1
	for range requests {
		go func() { answers <- f.post("/completion", fmt.Sprintf(`{"prompt":[8],"n":%d}`, maxReplies)) }()
	}
	if refused := <-answers; refused.status != 503 || refused.header.Get("Retry-After") == "" {
		t.Errorf("got %d %.200s", refused.status, refused.parts)
	}
	release()
	for range requests - 1 {
		(<-answers).expect(t, 200, nil)
	}
}

func TestAStreamThatOutlastsTheDrainIsTold(t *testing.T) {
	f, _ := stalled(t)
	events := f.stream()
	defer events.Close()
	f.drain = time.Millisecond
	must(t, f.stop())
	if data, err := io.ReadAll(events); err != nil || !strings.Contains(string(data), "shutting down") {
		t.Errorf("got %v and %s", err, data)
	}
}

func TestABodyThatNeverArrives(t *testing.T) {
	f := listen(t, Options{Timeout: 500 * time.Millisecond})
	f.Ready((&parrot{}).model(t))
	connection, err := net.Dial("tcp", f.address)
	must(t, err)
	defer connection.Close()
	fmt.Fprint(connection, "POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestTimeout {
		t.Errorf("got %s", response.Status)
	}
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	f := listen(t, Options{Timeout: 500 * time.Millisecond})
	f.Ready((&parrot{context: 4096}).model(t))
	// The events come to some 30 MB, far more than sockets hold.
	response, err := http.DefaultClient.Do(f.request(http.MethodPost, "/completion", `{"prompt":[9],"stream":true,"ignore_eos":true,"n_probs":128}`))
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("got %s", response.Status)
	}
	for !strings.Contains(f.get("/metrics").parts[0], `status="499"} 1`) {
		time.Sleep(20 * time.Millisecond)
	}
	if _, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Error("the stream that was cut looks whole")
	}
}
