//go:build full

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

var soakRequests = flag.Uint64("soak", 2000, "send this many `requests` in each soak")

const soakClients = 64

// startSoak returns the metrics of the server at rest too.
func startSoak(t *testing.T, threads string) (*soak, *harness.Server, map[string]float64) {
	// The cache is too small for eight requests, so some are preempted.
	server := harness.Command{
		Path: harness.Bundle(t, tiny), Args: []string{"-c", "320", "-t", threads, "--log-disable"}, Timeout: 2 * time.Hour,
	}.Serve(t)
	s := &soak{t: t, url: server.URL, pid: server.Pid, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: soakClients}}}
	_, s.seeded = s.send(t.Context(), "/completion", seededRequest)
	return s, server, s.settle(math.Inf(1))
}

func TestSoakWithHeavyRequestsStaysInItsMemory(t *testing.T) {
	t.Parallel()
	s, server, start := startSoak(t, "1")
	s.withHeavy = true
	for sent := uint64(0); sent < *soakRequests; {
		sent = min(sent+5000, *soakRequests)
		s.run(soakClients, sent)
		t.Logf("%d requests, of which %d were told to come back; a peak so far of %d MiB", sent, s.putOff.Load(), s.peakMemory()>>20)
	}
	s.flood()
	s.settle(start["go_goroutines"])
	s.withHeavy = false
	s.sameAsAlone()
	if peak := s.peakMemory(); peak > memoryBound {
		t.Errorf("the server took %d MiB", peak>>20)
	}
	if log := server.Stderr.String(); strings.Count(log, "\n") != 1 {
		t.Errorf("the server wrote:\n%s", log)
	}
}

// With CGO_ENABLED=1 and GOFLAGS=-race, the bundle runs under the race detector.
func TestSoak(t *testing.T) {
	t.Parallel()
	const clients = soakClients
	warmUp, requests := *soakRequests/2, *soakRequests
	s, server, start := startSoak(t, "2")
	s.run(clients, warmUp)
	warm := s.settle(start["go_goroutines"])
	s.run(clients, requests)
	end := s.settle(start["go_goroutines"])

	const live = "go_memstats_heap_alloc_bytes"
	t.Logf("live heap: %.0f KiB after %d requests, %.0f KiB after %d; %.0f preemptions", warm[live]/1024, warmUp, end[live]/1024, requests, end["mkbundle_preemptions_total"])
	if isFlat := end[live] < warm[live]+512<<10; !isFlat {
		t.Errorf("the live heap grew from %.0f to %.0f bytes", warm[live], end[live])
	}
	if end["mkbundle_preemptions_total"] == 0 || end[`mkbundle_requests_total{route="/completion",status="499"}`] == 0 {
		t.Error("the load had no preemption, or no client that left")
	}
	if log := server.Stderr.String(); strings.Count(log, "\n") != 1 {
		t.Errorf("the server wrote:\n%s", log)
	}
}

var seededRequest = harness.JSON{"prompt": "The same reply, alone or in a crowd", "seed": 7, "n_predict": 40, "ignore_eos": true, "return_tokens": true}

type soak struct {
	t      *testing.T
	url    string
	pid    int
	client *http.Client
	seeded string // the answer to seededRequest from an idle server
	next   atomic.Uint64
	// With heavy requests about, any other may be put off with a 503.
	withHeavy bool
	putOff    atomic.Int64
}

// run sends requests until that many have been sent in all.
func (s *soak) run(clients int, until uint64) {
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for n := s.next.Add(1); n <= until && !s.t.Failed(); n = s.next.Add(1) {
				const heavyEvery = 500
				if s.withHeavy && n%heavyEvery == 0 {
					h := heavyRequests[int(n/heavyEvery)%len(heavyRequests)]
					s.heavy(h, h.encode(int(n)))()
				} else {
					s.mixed(rand.New(rand.NewPCG(n, 0)))
				}
			}
		})
	}
	group.Wait()
	s.next.Store(until)
}

// mixed sends one request of a random kind, in a random dialect.
func (s *soak) mixed(random *rand.Rand) {
	text := fmt.Sprint(random.IntN(30), strings.Repeat(" and so on", random.IntN(8)), random.Int())
	paths := []string{"/completion", "/v1/completions", "/v1/chat/completions", "/v1/messages", "/v1/responses"}
	path := paths[random.IntN(len(paths))]
	body := harness.JSON{"max_tokens": 1 + random.IntN(16), "stream": random.IntN(2) == 0, "store": s.withHeavy}
	say := func(text string) {
		switch path {
		case "/v1/responses":
			body["input"] = text
		case "/v1/chat/completions", "/v1/messages":
			body["messages"] = []harness.JSON{{"role": "user", "content": text}}
		default:
			body["prompt"] = text
		}
	}
	say(text)

	switch random.IntN(16) {
	case 0:
		s.sameAsAlone()
	case 1, 2:
		maps.Copy(body, harness.JSON{"max_tokens": -1, "ignore_eos": true})
		s.leave(path, body, time.Duration(random.IntN(50))*time.Millisecond)
	case 3:
		whole, _ := json.Marshal(body)
		s.expect(http.StatusBadRequest, path, whole[:random.IntN(len(whole))])
	case 4:
		say(strings.Repeat(text, 20))
		body["stream"] = body["stream"] == true && path != "/v1/responses" // whose stream tells of it in an event
		s.expect(http.StatusBadRequest, path, body)
	case 5:
		body["json_schema"] = harness.JSON{"enum": []int{random.IntN(100), -1}}
		s.expect(http.StatusOK, path, body)
	case 6:
		tokens := 4
		if random.IntN(10) == 0 {
			tokens = 150 // three of these outgrow the cache
		}
		s.expect(http.StatusOK, "/v1/completions", harness.JSON{"prompt": text, "n": 3, "max_tokens": tokens, "ignore_eos": true, "logprobs": 2})
	case 7:
		s.sendMoreAndLeave(random)
	case 8:
		s.expect(http.StatusOK, "/v1/completions", harness.JSON{"prompt": text, "max_tokens": 1, "echo": true, "logprobs": 1})
	case 9:
		maps.Copy(body, []harness.JSON{
			{"dry_multiplier": 0.8, "xtc_probability": 0.5, "typical_p": 0.9}, {"mirostat": 2}, {"samplers": "tsi", "top_n_sigma": 1, "min_tokens": 2},
		}[random.IntN(3)])
		s.expect(http.StatusOK, path, body)
	case 10:
		if random.IntN(10) == 0 { // a prompt of nearly the whole cache
			path, body = "/completion", harness.JSON{"prompt": repeated(310, func(int) any { return 3 + random.IntN(200) }), "max_tokens": 2}
		}
		s.expect(http.StatusOK, path, body)
	default:
		s.expect(http.StatusOK, path, body)
	}
}

func (s *soak) expect(want int, path string, body any) {
	status, answer := s.send(s.t.Context(), path, body)
	if !s.wasPutOff(status) && (status != want || want == http.StatusOK && strings.Contains(answer, `"error":{`)) {
		s.t.Errorf("%s %v: got %d, want %d: %s", path, body, status, want, answer)
	}
}

func (s *soak) wasPutOff(status int) bool {
	return s.withHeavy && status == http.StatusServiceUnavailable && s.putOff.Add(1) > 0
}

func (s *soak) sameAsAlone() {
	status, answer := s.send(s.t.Context(), "/completion", seededRequest)
	if s.wasPutOff(status) {
		return
	}
	tokens := func(answer string) string {
		var reply struct{ Tokens json.RawMessage }
		_ = json.Unmarshal([]byte(answer), &reply) // a failure leaves no tokens
		return string(reply.Tokens)
	}
	if got := tokens(answer); got == "" || got != tokens(s.seeded) {
		s.t.Errorf("a seeded request got %s alone, and under load %s", tokens(s.seeded), answer)
	}
}

// leave disconnects a while after sending: in the queue, in the prompt or in the reply.
func (s *soak) leave(path string, body any, after time.Duration) {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	s.send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest:         func(httptrace.WroteRequestInfo) { time.AfterFunc(after*20, cancel) },
		GotFirstResponseByte: func() { time.AfterFunc(after/10, cancel) },
	}), path, body)
}

// send posts JSON or bytes, or gets if body is nil. A broken connection has status zero.
func (s *soak) send(ctx context.Context, path string, body any) (status int, answer string) {
	data, isBytes := body.([]byte)
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	} else if !isBytes {
		data, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(data))
	if err != nil {
		return 0, err.Error()
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(response.Body); err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

func (s *soak) metrics() map[string]float64 {
	_, text := s.send(s.t.Context(), "/metrics", nil)
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		var name string
		var value float64
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			values[name] = value
		}
	}
	if _, ok := values["mkbundle_kv_live_tokens"]; !ok {
		s.t.Fatalf("the metrics are: %s", text)
	}
	return values
}

// settle waits until the server holds no request, page or extra goroutine. Scrapes
// make garbage, so it then scrapes through three collections, and returns the
// metrics with the smallest heap: what is live.
func (s *soak) settle(goroutines float64) map[string]float64 {
	const heap, collections = "go_memstats_heap_alloc_bytes", "go_gc_duration_seconds_count"
	const scraping = 4 // goroutines that come and go with a scrape
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		s.client.CloseIdleConnections()
		m := s.metrics()
		if m["mkbundle_kv_live_tokens"]+m["llamacpp:requests_processing"]+m["llamacpp:requests_deferred"]+m["mkbundle_request_memory_bytes"] == 0 && m["go_goroutines"] <= goroutines+scraping {
			break
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("the server started with %v goroutines, and does not come to rest: %v", goroutines, m)
		}
	}
	least := s.metrics()
	for m, until := least, least[collections]+3; m[collections] <= until; m = s.metrics() {
		if m[heap] < least[heap] {
			least = m
		}
	}
	return least
}
