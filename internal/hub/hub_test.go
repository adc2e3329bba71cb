package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mkbundle/internal/hub/hubtest"
)

const model = "model.gguf"

var files = map[string][]byte{
	model: bytes.Repeat([]byte("0123456789"), 1000), "config.json": []byte("{}"), "empty": {},
	"folder/a b#?%é.gguf": []byte("odd name"), "README.md": []byte("on the second page"),
}

var tiny = Reference{Repository: hubtest.Name}

var origin = hubtest.Handler(files)

// fixture is a client with an empty cache, and the ranges of the model that it asked for.
type fixture struct {
	*Client
	server *httptest.Server
	mutex  sync.Mutex
	ranges []string
}

// newFixture lets serveModel, if set, answer the nth request for the model.
func newFixture(t *testing.T, serveModel func(n int, w http.ResponseWriter, r *http.Request)) *fixture {
	f := &fixture{}
	f.start(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, model) {
			f.mutex.Lock()
			n := len(f.ranges)
			f.ranges = append(f.ranges, r.Header.Get("Range"))
			f.mutex.Unlock()
			if serveModel != nil {
				serveModel(n, w, r)
				return
			}
		}
		origin.ServeHTTP(w, r)
	})
	return f
}

func (f *fixture) start(t *testing.T, handler http.HandlerFunc) {
	f.server = httptest.NewServer(handler)
	t.Cleanup(f.server.Close)
	t.Setenv("HF_ENDPOINT", f.server.URL+"/")
	t.Setenv("HF_TOKEN", " hf_secret\r\n")
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("MKBUNDLE_CACHE", t.TempDir())
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	var err error
	if f.Client, err = FromEnvironment(); err != nil {
		t.Fatal(err)
	}
	f.retryDelay = 0
}

func (f *fixture) fetch(ctx context.Context, name string) error {
	repository, err := f.Open(ctx, tiny)
	if err != nil {
		return err
	}
	path, err := repository.Fetch(ctx, name)
	if err != nil {
		return err
	}
	if data, err := os.ReadFile(path); err != nil || !bytes.Equal(data, files[name]) {
		return fmt.Errorf("%s has the wrong %d bytes (%w)", name, len(data), err)
	}
	return nil
}

func (f *fixture) expect(t *testing.T, ranges ...string) {
	t.Helper()
	if err := f.fetch(t.Context(), model); err != nil {
		t.Error(err)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if !slices.Equal(f.ranges, ranges) {
		t.Errorf("asked for %q, want %q", f.ranges, ranges)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

// sendPart promises the rest of the model, and sends only some.
func sendPart(w http.ResponseWriter, from, length int) {
	w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-9999/10000", from))
	w.Header().Set("Content-Length", fmt.Sprint(10000-from))
	w.WriteHeader(http.StatusPartialContent)
	_, _ = w.Write(files[model][from:][:length])
	w.(http.Flusher).Flush()
}

func TestFetchOnceThenWorkOffline(t *testing.T) {
	f := newFixture(t, nil)
	for name := range files {
		if err := f.fetch(t.Context(), name); err != nil {
			t.Error(err)
		}
	}
	wantError(t, f.fetch(t.Context(), "folder"), "no such file")
	f.expect(t, "bytes=0-9999")

	var notes strings.Builder
	f.Notes = &notes
	f.server.Close()
	f.expect(t, "bytes=0-9999")
	f.offline = true
	f.expect(t, "bytes=0-9999")
	if strings.Count(notes.String(), "Using the cached hf:owner/tiny") != 1 {
		t.Errorf("notes: %q", notes.String())
	}
	_, err := f.Open(t.Context(), Reference{Repository: "owner/other"})
	wantError(t, err, "HF_HUB_OFFLINE")
}

func TestHeadFetchesOnlyTheStart(t *testing.T) {
	f := newFixture(t, nil)
	for range 2 { // The second time it is in the cache.
		repository, _ := f.Open(t.Context(), tiny)
		if head, err := repository.Head(t.Context(), model, 4); string(head) != "0123" {
			t.Errorf("got %q, %v", head, err)
		}
		f.expect(t, "bytes=0-3", "bytes=0-9999")
	}
}

func TestHeadResumesAndGrows(t *testing.T) {
	f := newFixture(t, func(n int, w http.ResponseWriter, _ *http.Request) { sendPart(w, n*100, 100) })
	repository, _ := f.Open(t.Context(), tiny)
	for _, limit := range []int{500, 7, 600, 600} {
		if head, err := repository.Head(t.Context(), model, limit); !bytes.Equal(head, files[model][:limit]) {
			t.Errorf("got %d bytes of %d, %v", len(head), limit, err)
		}
	}
	if got := strings.Join(f.ranges, " "); got != "bytes=0-499 bytes=100-499 bytes=200-499 bytes=300-499 bytes=400-499 bytes=500-599" {
		t.Errorf("asked for %s", got)
	}
}

func TestBrokenConnectionsResumeWhileTheyGetOn(t *testing.T) {
	f := newFixture(t, func(n int, w http.ResponseWriter, _ *http.Request) { sendPart(w, n*2000, 2000) })
	f.expect(t, "bytes=0-9999", "bytes=2000-9999", "bytes=4000-9999", "bytes=6000-9999", "bytes=8000-9999")
}

func TestSecondAttempt(t *testing.T) {
	for name, second := range map[string]http.HandlerFunc{
		"with ranges":    origin.ServeHTTP,
		"without ranges": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(files[model]) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, func(n int, w http.ResponseWriter, r *http.Request) {
				if n > 0 {
					second(w, r)
					return
				}
				sendPart(w, 0, 1234)
				<-r.Context().Done()
			})
			ctx, cancel := context.WithCancel(t.Context())
			f.Meter = func(string, string, int64, int64) io.WriteCloser { return meterFunc(cancel) }
			if err := f.fetch(ctx, model); !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			f.expect(t, "bytes=0-9999", "bytes=1234-9999")
		})
	}
}

type meterFunc func()

func (m meterFunc) Write(data []byte) (int, error) { m(); return len(data), nil }
func (m meterFunc) Close() error                   { return nil }

func TestDamagedPartialFileIsStartedAgain(t *testing.T) {
	f := newFixture(t, nil)
	repository, _ := f.Open(t.Context(), tiny)
	b, _ := repository.blob(model)
	if err := os.WriteFile(b.path+".partial", []byte("rubbish"), 0o600); err != nil {
		t.Fatal(err)
	}
	f.expect(t, "bytes=7-9999", "bytes=0-9999")
}

func TestSilentServerIsGivenUp(t *testing.T) {
	f := newFixture(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		sendPart(w, 0, 0)
		<-r.Context().Done()
	})
	repository, _ := f.Open(t.Context(), tiny)
	f.patience = 10 * time.Millisecond
	_, err := repository.Fetch(t.Context(), model)
	wantError(t, err, "no answer for 10ms")
}

func TestSimultaneousFetchesDownloadOnce(t *testing.T) {
	f := newFixture(t, nil)
	var fetches sync.WaitGroup
	for range 4 {
		fetches.Go(func() { f.expect(t, "bytes=0-9999") })
	}
	fetches.Wait()
}

func TestBadAnswersNeverReachTheCache(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"does not match":  func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 10000)) },
		"size and hash":   func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"another part":    func(w http.ResponseWriter, _ *http.Request) { sendPart(w, 5, 9995) },
		"in a circle":     func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) },
		"HF_TOKEN":        status(http.StatusUnauthorized),
		"404 Not Found":   status(http.StatusNotFound),
		"try again later": status(http.StatusServiceUnavailable),
	} {
		f := newFixture(t, func(_ int, w http.ResponseWriter, r *http.Request) { handler(w, r) })
		wantError(t, f.fetch(t.Context(), model), want)
		repository, _ := f.Open(t.Context(), tiny)
		b, _ := repository.blob(model)
		kept, _ := os.ReadFile(b.path + ".partial")
		if _, err := os.Stat(b.path); err == nil || len(kept) > 0 {
			t.Errorf("%s: the answer was kept", want)
		}
	}
}

func TestTokenGoesOnlyToTheEndpoint(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header, r.URL), "hf_secret") || r.Header.Get("Range") == "" {
			t.Errorf("another port of the host got %v", r.Header)
		}
		origin.ServeHTTP(w, r)
	}))
	defer storage.Close()
	f := newFixture(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer hf_secret" {
			t.Errorf("request %d to the endpoint has %q", n, got)
		}
		next := r.URL.Path + "?moved"
		if n > 0 {
			next = storage.URL + r.URL.Path + "?signature=private"
		}
		http.Redirect(w, r, next, http.StatusFound)
	})
	f.expect(t, "bytes=0-9999", "bytes=0-9999")

	storage.Close()
	f.cache = t.TempDir()
	if err := f.fetch(t.Context(), model); err == nil || strings.Contains(err.Error(), "private") {
		t.Errorf("with the storage down: %v", err)
	}
}

func TestRedirectToPlainHTTPIsRefused(t *testing.T) {
	f := newFixture(t, nil)
	secure := httptest.NewTLSServer(http.RedirectHandler(f.server.URL, http.StatusFound))
	defer secure.Close()
	t.Setenv("HF_ENDPOINT", secure.URL)
	f.Client, _ = FromEnvironment()
	f.http.Transport = secure.Client().Transport
	wantError(t, f.fetch(t.Context(), model), "from HTTPS to plain HTTP")
}

func TestBadListings(t *testing.T) {
	for want, listing := range map[string]string{
		"not a list of files":      "<html>Sign in to this network</html>",
		"does not give the file's": `[{"type":"file","path":"model.gguf","size":1,"oid":"../../../outside"}]`,
		"accepted the model's":     `[{"type":"file","path":"model.gguf","size":1,"lfs":{"oid":"****"}}]`,
	} {
		f := &fixture{}
		f.start(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, listing) })
		wantError(t, f.fetch(t.Context(), model), want)
	}
}

func TestBadSettings(t *testing.T) {
	f := newFixture(t, nil)
	f.cache = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(f.cache, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, f.fetch(t.Context(), model), "MKBUNDLE_CACHE")
	for _, name := range []string{"HF_TOKEN", "HF_ENDPOINT"} {
		t.Setenv(name, "two words")
		_, err := FromEnvironment()
		wantError(t, err, name)
	}
}
