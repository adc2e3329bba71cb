//go:build full

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

// A site is a browser, and the address of a bundle that serves the page and its Markdown.
type site struct {
	chromium *harness.Page
	bundle   *url.URL
}

// A scriptedPage is the web page in front of a server whose replies the test
// writes, since no small model writes tables or fails on demand. Each has a port
// of its own, and so its own storage.
type scriptedPage struct {
	*harness.Page
	t     *testing.T
	url   string
	calls chan *scriptedCall
}

// A scriptedCall is a request that waits for its reply.
type scriptedCall struct {
	body   string
	events chan string
	left   <-chan struct{}
}

func newScriptedPage(t *testing.T, site site) *scriptedPage {
	t.Helper()
	p := &scriptedPage{t: t, calls: make(chan *scriptedCall, 8)}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(site.bundle))
	mux.HandleFunc("/v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"models": [{"name": "scripted", "capabilities": ["completion"]}]}`)
	})
	mux.HandleFunc("/props", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"model_alias": "Scripted <i>model</i>", "backend": "cpu",
			"default_generation_settings": {"n_ctx": 8192, "params": {"temperature": 0.800000011, "top_k": 40}}}`)
	})
	mux.HandleFunc("/v1/chat/completions", p.serveCall)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.url, p.Page = server.URL, site.chromium.Tab(t, server.URL)
	p.Shows("#status", "cpu · context of 8,192 tokens")
	return p
}

func (p *scriptedPage) serveCall(w http.ResponseWriter, r *http.Request) {
	var body map[string]any
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		p.t.Error(err)
	}
	if body["timings_per_token"] != true {
		p.t.Error("the page did not ask for the speed while it streams")
	}
	delete(body, "timings_per_token")
	sorted, _ := json.Marshal(body)
	call := &scriptedCall{string(sorted), make(chan string, 64), r.Context().Done()}
	p.calls <- call
	for {
		select {
		case <-call.left:
			return
		case event, open := <-call.events:
			if !open {
				return
			}
			if refusal, ok := strings.CutPrefix(event, "400 "); ok {
				http.Error(w, refusal, http.StatusBadRequest)
				return
			}
			fmt.Fprintf(w, "data: %s\n\n", event)
			w.(http.Flusher).Flush()
		}
	}
}

// secondTab opens the chat that p shows again.
func (p *scriptedPage) secondTab() *scriptedPage {
	return &scriptedPage{p.Tab(p.t, p.Eval("location.href")), p.t, p.url, p.calls}
}

// Click first lets the layout settle, since replies that arrive from the parser move what is below them.
func (p *scriptedPage) Click(selector string) {
	p.t.Helper()
	p.Await("all("+harness.Quote(selector)+").length > 0 && !document.querySelector('.rendering')", "true")
	p.front().Eval("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
	p.Page.Click(selector)
}

// front shows a tab, since one in the background is not drawn.
func (p *scriptedPage) front() *scriptedPage {
	p.BringToFront()
	return p
}

func (p *scriptedPage) nextCall() *scriptedCall {
	p.t.Helper()
	select {
	case call := <-p.calls:
		return call
	case <-time.After(time.Minute):
		p.t.Fatal("the page sent no request")
		return nil
	}
}

func (p *scriptedPage) ask(question string) *scriptedCall {
	p.t.Helper()
	p.Click("#input")
	p.Type(question + "\r")
	return p.nextCall()
}

func (p *scriptedPage) exchange(question, reply string) {
	p.t.Helper()
	p.ask(question).say(reply).end()
	p.Shows("#stop")
}

func (c *scriptedCall) delta(field, text string) *scriptedCall {
	c.events <- fmt.Sprintf(`{"choices": [{"delta": {%q: %s}}]}`, field, harness.Quote(text))
	return c
}

func (c *scriptedCall) say(text string) *scriptedCall { return c.delta("content", text) }

func (c *scriptedCall) refuse(fields string) { c.events <- `400 {"error": {` + fields + `}}` }

func (c *scriptedCall) end() {
	c.events <- `{"choices": [{"delta": {}, "finish_reason": "stop"}], ` +
		`"timings": {"predicted_n": 120, "predicted_per_second": 48.26, "prompt_n": 31, "prompt_ms": 90}}`
	c.events <- "[DONE]"
	close(c.events)
}

func (c *scriptedCall) wantBody(t *testing.T, want string) {
	t.Helper()
	if c.body != want {
		t.Errorf("the page sent\n%s\nwant\n%s", c.body, want)
	}
}
