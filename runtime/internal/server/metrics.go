package server

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/engine"
)

// metrics are named as llama.cpp's where it has the same, so that its dashboards work.
type metrics struct {
	registry                       *prometheus.Registry
	requests                       *prometheus.CounterVec
	duration                       *prometheus.HistogramVec
	firstToken, queueTime          prometheus.Histogram
	promptSeconds, generateSeconds prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector()) // the process collector would read /proc
	with := promauto.With(registry)
	seconds := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.005, 2, 17)}
	}
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }
	return &metrics{
		registry:        registry,
		requests:        with.NewCounterVec(counter("mkbundle_requests_total", "Finished requests; 499 is a client that left."), []string{"route", "status"}),
		duration:        with.NewHistogramVec(seconds("mkbundle_request_seconds", "Duration of the requests that ran the model."), []string{"route"}),
		firstToken:      with.NewHistogram(seconds("mkbundle_time_to_first_token_seconds", "From a request's arrival to its first token.")),
		queueTime:       with.NewHistogram(seconds("mkbundle_queue_seconds", "Time that a request waited for its turn.")),
		promptSeconds:   with.NewCounter(counter("llamacpp:prompt_seconds_total", "Time that requests spent on prompts.")),
		generateSeconds: with.NewCounter(counter("llamacpp:tokens_predicted_seconds_total", "Time that requests spent generating.")),
	}
}

func (m *metrics) observe(route string, out *response, elapsed time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(out.status)).Inc()
	if u := out.usage; u.prompt > 0 {
		m.duration.WithLabelValues(route).Observe(elapsed.Seconds())
		m.promptSeconds.Add(u.promptTime.Seconds())
		m.generateSeconds.Add(u.generateTime.Seconds())
	}
	if out.firstToken > 0 {
		m.firstToken.Observe(out.firstToken.Seconds())
		m.queueTime.Observe(out.usage.queueTime.Seconds())
	}
}

func (m *metrics) watchBudget(b *budget) {
	options := prometheus.GaugeOpts{Name: "mkbundle_request_memory_bytes", Help: "Memory that the requests under way count against their limit."}
	promauto.With(m.registry).NewGaugeFunc(options, func() float64 { return float64(b.bytes()) })
}

// watch adds the figures of the engines.
func (m *metrics) watch(models catalog) { m.registry.MustRegister(engineCollector{models}) }

type engineCollector struct{ models catalog }

// Describe promises no metrics, since models come and go.
func (engineCollector) Describe(chan<- *prometheus.Desc) {}

// Collect gives the figures of each loaded model, under its name if the server has several.
func (c engineCollector) Collect(to chan<- prometheus.Metric) {
	for _, model := range c.models.cards() {
		var labels prometheus.Labels
		if model.oneOfSeveral {
			labels = prometheus.Labels{"model": strings.ToValidUTF8(model.Name, "?")}
		}
		if model.engine != nil {
			collectEngine(model.engine.Stats(), labels, to)
		}
	}
}

func collectEngine(s engine.Stats, labels prometheus.Labels, to chan<- prometheus.Metric) {
	gauge := func(name string, value int, help string) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	counter := func(name string, value int64, help string) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.CounterValue, float64(value))
	}
	gauge("llamacpp:requests_processing", len(s.Running), "Requests that are running.")
	gauge("llamacpp:requests_deferred", s.Waiting, "Requests that are waiting.")
	gauge("mkbundle_kv_capacity_tokens", s.Pages*backend.PageTokens, "Size of the KV cache.")
	gauge("mkbundle_kv_live_tokens", s.LivePages*backend.PageTokens, "KV cache that requests hold.")
	gauge("mkbundle_kv_cached_tokens", s.CachedPages*backend.PageTokens, "KV cache that is kept for reuse.")
	counter("llamacpp:prompt_tokens_total", s.PromptTokens, "Prompt tokens that were computed.")
	counter("mkbundle_prompt_tokens_cached_total", s.CachedTokens, "Prompt tokens that were reused.")
	counter("llamacpp:tokens_predicted_total", s.GeneratedTokens, "Tokens that were generated.")
	counter("llamacpp:n_decode_total", s.Steps, "Batches that were computed.")
	counter("llamacpp:spec_decode_num_draft_tokens_total", s.DraftedTokens, "Tokens that were drafted.")
	counter("llamacpp:spec_decode_num_accepted_tokens_total", s.AcceptedTokens, "Drafted tokens that were right.")
	counter("mkbundle_preemptions_total", s.Preemptions, "Times that a request was paused for want of KV cache.")
}

func (m *metrics) serve(_ *Model, _ *object, out *response) error {
	families, err := m.registry.Gather()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return err
		}
	}
	out.writer.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	return out.sendBytes(http.StatusOK, text.Bytes())
}
