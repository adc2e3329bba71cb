//go:build full && linux && amd64

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

// balancerConfiguration has the proxy settings of docs/deploy.md.
const balancerConfiguration = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	upstream model { least_conn; server %s; server %s; }
	server {
		listen unix:%s;
		location / {
			proxy_pass http://model;
			proxy_set_header Host $host;
			proxy_buffering off;
			proxy_next_upstream error http_503 non_idempotent;
		}
	}
}`

// balance starts nginx before two servers, and returns a client of it.
func balance(t *testing.T, a, b *harness.Server) *http.Client {
	folder := t.TempDir()
	socket := filepath.Join(folder, "socket")
	text := fmt.Sprintf(balancerConfiguration, strings.TrimPrefix(a.URL, "http://"), strings.TrimPrefix(b.URL, "http://"), socket)
	nginx := harness.Command{Path: "/usr/sbin/nginx", Args: []string{"-p", folder, "-e", "stderr", "-c", harness.File(t, "nginx.conf", []byte(text))}}.Start(t)
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	client := &http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: 2 * time.Minute}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if connection, err := dial(t.Context(), "", ""); err == nil {
			connection.Close()
			return client
		} else if time.Now().After(deadline) {
			t.Fatalf("%v; nginx wrote:\n%s", err, nginx.Stderr.String())
		}
	}
}

// streamFrom returns the whole stream of one answer.
func streamFrom(client *http.Client) (string, error) {
	const body = `{"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 100, "stream": true}`
	response, err := client.Post("http://localhost/v1/chat/completions", "application/json", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return string(data), err
}

func TestTwoReplicasLoseNoRequestWhileOneDrains(t *testing.T) {
	t.Parallel()
	bundle := endless(t)
	leaving, staying := harness.Serve(t, bundle, "-t", "1", "-a", "leaving"), harness.Serve(t, bundle, "-t", "1", "-a", "staying")
	client := balance(t, leaving, staying)

	var byLeaving, afterwards atomic.Int32
	var gone atomic.Bool
	var clients sync.WaitGroup
	busy := make(chan struct{})
	for range 8 {
		clients.Go(func() {
			for afterwards.Load() < 16 && !t.Failed() {
				wasGone := gone.Load()
				stream, err := streamFrom(client)
				if err != nil || !strings.Contains(stream, `"finish_reason":"length"`) || !strings.HasSuffix(stream, "data: [DONE]\n\n") {
					t.Errorf("a request was lost: %v, ending in %q", err, stream[max(0, len(stream)-300):])
				}
				if strings.Contains(stream, `"leaving"`) && byLeaving.Add(1) == 8 {
					close(busy)
				}
				if wasGone {
					afterwards.Add(1)
				}
			}
		})
	}
	select {
	case <-busy:
	case <-time.After(time.Minute):
		t.Error("the first replica got no work")
	}
	leaving.Send(t, syscall.SIGTERM)
	leaving.Wait(t).OK(t)
	gone.Store(true)
	clients.Wait()
	t.Logf("the replica that left answered %d requests", byLeaving.Load())
}
