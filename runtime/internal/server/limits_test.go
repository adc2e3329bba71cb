package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"mkbundle/runtime/internal/backend"
)

func eventually(condition func() bool) {
	for !condition() {
		time.Sleep(time.Millisecond)
	}
}

// dial opens a connection and sends text on it.
func (f *fixture) dial(text string) net.Conn {
	f.t.Helper()
	c, err := net.Dial("tcp", f.address)
	must(f.t, err)
	f.t.Cleanup(func() { c.Close() })
	_, err = io.WriteString(c, text)
	must(f.t, err)
	return c
}

func rawCompletion(body string) string {
	return fmt.Sprintf("POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

const rawHealth = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"

func readStatus(t *testing.T, r *bufio.Reader) int {
	t.Helper()
	response, err := http.ReadResponse(r, nil)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestRequestsAreLimitedTogether(t *testing.T) {
	f := serve(t, &parrot{})
	others := &account{budget: &f.intake.budget}
	must(t, others.hold(maxHeldBytes-reserveBytes))
	large := `{"content":"` + strings.Repeat("7", smallRequestBytes) + `"}`
	f.post("/tokenize", large).expectError(t, 503, "128 MiB")
	f.post("/completion", `{"prompt":"x"}`).expect(t, 200, nil)

	// A reply that outgrows what is left ends with the reason.
	must(t, others.grow(reserveBytes-smallRequestBytes))
	f.post("/completion", `{"prompt":"x","ignore_eos":true,"n_probs":20}`).expectError(t, 503, "128 MiB")
	others.close()
	f.post("/tokenize", large).expect(t, 200, nil)
	must(t, f.stop())
	if held := f.intake.budget.bytes(); held != 0 {
		t.Errorf("%d bytes are still counted", held)
	}
}

func TestWhatWouldSwellIsRefused(t *testing.T) {
	f := serve(t, &parrot{context: 8192})
	dense := "[" + strings.Repeat("[],", maxValues) + "[]]"
	f.post("/tokenize", `{"x":`+dense+`}`).expectError(t, 413, "objects, arrays and strings")
	f.post("/tokenize", `{"x":"\"`+dense+`"}`).expect(t, 200, nil)
	f.post(chatRoute, `{"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":"`+dense+`"}}]}]}`).
		expectError(t, 400, "objects, arrays and strings")
	f.post("/completion", `{"prompt":"x","logit_bias":[`+strings.Repeat("1,", maxDecoded+1)+`1]}`).expectError(t, 400, "more than the limit")
	f.post("/v1/completions", `{"prompt":"`+strings.Repeat("7", 8000)+`","echo":true,"logprobs":500,"max_tokens":0}`).expectError(t, 400, "128 MiB")

	r := f.request(http.MethodGet, "/health", "")
	for i := range maxHeaderFields {
		r.Header.Set(fmt.Sprint("X-", i), strings.Repeat("x", 40))
	}
	f.do(r).expectError(t, 431, "256 header fields")
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnUnreadAnswerTakesLittleMemory(t *testing.T) {
	f := serve(t, &parrot{says: "a"})
	body := `{"prompt":"x","n":128,"n_predict":1,"grammar":"root ::= \"a\" #` + strings.Repeat("x", 1_000_000) + `"}`
	before := liveHeap()
	for range 4 {
		// Its status comes with the start of an answer of 128 MB.
		if line, err := bufio.NewReader(f.dial(rawCompletion(body))).ReadString('\n'); err != nil || !strings.Contains(line, "200") {
			t.Fatalf("got %q, %v", line, err)
		}
	}
	if grown := liveHeap() - before; grown > 48<<20 {
		t.Errorf("four unread answers take %d MiB", grown>>20)
	}
}

func TestEqualGrammarsCountOnce(t *testing.T) {
	f, release := stalled(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer release()
	defer cancel()
	// Each dot compiles to dozens of nodes.
	body := `{"prompt":"x","stream":true,"grammar":"root ::= ` + strings.Repeat(".", 10_000) + `"}`
	var held []int
	for range 2 {
		response, err := http.DefaultClient.Do(f.request(http.MethodPost, "/completion", body).WithContext(ctx))
		must(t, err)
		defer response.Body.Close()
		held = append(held, f.intake.budget.bytes())
	}
	if held[0] < 4<<20 || held[1]-held[0] > 1<<20 {
		t.Errorf("one request holds %d bytes, and two hold %d", held[0], held[1])
	}
}

func TestManyClientsMayWaitWithOneLargeSchema(t *testing.T) {
	f, release := stalled(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer release()
	defer cancel()
	body := `{"prompt":"x","stream":true,"json_schema":{"const":1,"examples":[` + strings.Repeat(`"example",`, 20_000) + `1]}}`
	response, err := http.DefaultClient.Do(f.request(http.MethodPost, "/completion", body).WithContext(ctx))
	must(t, err)
	defer response.Body.Close()
	if held := f.intake.budget.bytes(); response.StatusCode != http.StatusOK || 200*held > maxHeldBytes {
		t.Errorf("got %d, and a body of %d bytes holds %d", response.StatusCode, len(body), held)
	}
}

func TestASimpleRequestDoesNotWaitForCostlyOnes(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	for _, l := range []lane{f.intake.large, f.intake.constrained} {
		for range cap(l) {
			l <- struct{}{}
		}
	}
	waiting := bufio.NewReader(f.dial(rawCompletion(`{"prompt":"x","grammar":"root ::= \"ok\""}`)))
	eventually(func() bool { return f.intake.budget.bytes() > 0 })
	f.post("/completion", `{"prompt":"x"}`).expect(t, 200, has{"content": "ok"})
	if served := f.get("/metrics").parts[0]; !strings.Contains(served, `{route="/completion",status="200"} 1`+"\n") {
		t.Error("a grammar was compiled out of turn")
	}
	<-f.intake.constrained
	if status := readStatus(t, waiting); status != 200 {
		t.Errorf("got %d", status)
	}
}

func TestAClientThatSendsMoreAndLeavesEndsItsRequest(t *testing.T) {
	for _, more := range []string{"\r\n", rawHealth} {
		f, _ := stalled(t)
		c := f.dial(rawCompletion(`{"prompt":[9],"ignore_eos":true}`))
		f.await("/slots", "is_processing", "true")
		_, err := io.WriteString(c, more)
		must(t, err)
		c.Close()
		eventually(func() bool { return strings.Contains(f.get("/metrics").parts[0], `status="499"} 1`) })
	}
}

func TestAPipelinedRequestIsKept(t *testing.T) {
	f := serve(t, &parrot{says: "ok", before: func(backend.Span) error { time.Sleep(100 * time.Millisecond); return nil }})
	c := f.dial(rawCompletion(`{"prompt":[9]}`))
	answers := bufio.NewReader(c)
	eventually(func() bool {
		return f.get("/slots").field("is_processing") == "true" || f.models().(lone).Engine.Stats().Steps > 0
	})
	for _, next := range []string{"\r\n" + rawCompletion(`{"prompt":[8]}`), rawHealth, ""} {
		_, err := io.WriteString(c, next)
		must(t, err)
		if status := readStatus(t, answers); status != 200 {
			t.Fatalf("got %d", status)
		}
	}
}

func TestConnectionsAreCapped(t *testing.T) {
	listener, err := Listen("127.0.0.1", 0)
	must(t, err)
	f := &fixture{Server: New(Options{}), t: t, address: listener.Addr().String()}
	f.connections = 2
	f.Ready((&parrot{}).model(t))
	go func() { _ = f.Serve(t.Context(), listener) }()

	idle, sending := bufio.NewReader(f.dial(rawHealth)), f.dial("POST /tokenize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{")
	readStatus(t, idle)
	if status := readStatus(t, bufio.NewReader(f.dial(rawHealth))); status != 200 {
		t.Errorf("the third connection got %d", status)
	}
	if _, err := idle.ReadByte(); err == nil {
		t.Error("the idle connection did not make way")
	}
	_, err = io.WriteString(sending, "}")
	must(t, err)
	if status := readStatus(t, bufio.NewReader(sending)); status != 200 {
		t.Errorf("the busy connection got %d", status)
	}
}

func TestOriginsMayBePatterns(t *testing.T) {
	f := listen(t, Options{AllowedOrigins: []string{"vscode-webview://*", "https://*.example.com/", "http://localhost:*", "http://[::1]:*"}})
	f.Ready((&parrot{}).model(t))
	for origin, status := range map[string]int{
		"vscode-webview://1a2b3c": 200, "https://a.b.EXAMPLE.com": 200, "http://localhost:3000": 200, "http://[::1]:81": 200,
		"https://1a2b3c": 403, "https://example.com": 403, "https://a.example.com.evil.test": 403, "https://evil.test/.example.com": 403,
		"http://a.example.com": 403, "http://localhost.evil.test:1": 403, "null": 403,
	} {
		r := f.request(http.MethodGet, "/health", "")
		r.Header.Set("Origin", origin)
		if got := f.do(r); got.status != status || (got.header.Get("Access-Control-Allow-Origin") == origin) != (status == 200) {
			t.Errorf("%s: got %d, want %d", origin, got.status, status)
		}
	}
}
