package hub

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestServerSaysHowLongToWait(t *testing.T) {
	for _, c := range []struct {
		header, value string
		least, most   time.Duration
	}{
		{"Retry-After", "90", 90 * time.Second, 90 * time.Second},
		{"Retry-After", time.Now().Add(5 * time.Minute).UTC().Format(http.TimeFormat), time.Minute, 301 * time.Second},
		{"RateLimit", `"resolvers";r=0;t=55`, 55 * time.Second, 55 * time.Second},
		{"Retry-After", "soon", 0, 0},
	} {
		f := newFixture(t, func(n int, w http.ResponseWriter, r *http.Request) {
			if n > 0 {
				origin.ServeHTTP(w, r)
				return
			}
			w.Header().Set(c.header, c.value)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		var slept time.Duration
		f.sleep = func(_ context.Context, d time.Duration) error { slept += d; return nil }
		if f.expect(t, "bytes=0-9999", "bytes=0-9999"); slept < c.least || slept > c.most {
			t.Errorf("%s: %s: waited %s", c.header, c.value, slept)
		}
	}
}

func TestErrorsQuoteTheServer(t *testing.T) {
	for _, c := range []struct {
		code                      int
		header, value, body, want string
	}{
		{403, "X-Error-Message", "Your request is awaiting review.", "", "403 Forbidden (Your request is awaiting review.)"},
		{401, "Content-Type", "application/json", `{"error": "Token hf_secret\u001b has expired"}`, "(Token …  has expired)"},
		{400, "Content-Type", "text/plain", "Quota spent\n", "(Quota spent)"},
		{404, "Content-Type", "text/html", "<p>No</p>", "404 Not Found; check"},
		{429, "Retry-After", "7200", "", "try again in 2h0m0s"},
	} {
		f := newFixture(t, func(n int, w http.ResponseWriter, _ *http.Request) {
			if n > 0 {
				t.Errorf("%d was tried again", c.code)
			}
			w.Header().Set(c.header, c.value)
			w.WriteHeader(c.code)
			fmt.Fprint(w, c.body)
		})
		wantError(t, f.fetch(t.Context(), model), c.want)
	}
}
