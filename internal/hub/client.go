// Package hub downloads model files from Hugging Face, or a server like it, into
// a cache.
package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Client talks to one server. Get one from FromEnvironment.
type Client struct {
	// Meter starts a progress display for work on a file of total bytes, of which done need none.
	Meter func(verb, name string, done, total int64) io.WriteCloser
	// Notes receives a line when the client waits, falls back on a cache or finds damage there.
	Notes io.Writer
	// TrustUnchanged spares hashing a cached file again while its size and time are as they were.
	TrustUnchanged bool

	endpoint           *url.URL
	token, tokenSource string
	// cache is ours, and sharedCache huggingface_hub's.
	cache, sharedCache string
	offline            bool
	http               *http.Client

	patience   time.Duration // with a silent server
	retryDelay time.Duration // the first; it doubles
	sleep      func(context.Context, time.Duration) error
}

// authorize sends the token to the endpoint alone. net/http would also pass it
// to subdomains and other ports, where the signed download addresses live.
func (c *Client) authorize(request *http.Request) {
	request.Header.Del("Authorization")
	if c.token != "" && request.URL.Scheme == c.endpoint.Scheme && strings.EqualFold(request.URL.Host, c.endpoint.Host) {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
}

func (c *Client) redirect(request *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("the server redirects in a circle")
	}
	if via[len(via)-1].URL.Scheme == "https" && request.URL.Scheme != "https" {
		return errors.New("the server redirects from HTTPS to plain HTTP")
	}
	request.Header.Del("Referer") // It may hold a signature.
	c.authorize(request)
	return nil
}

// get requests an address, or a range of it such as "bytes=5-". The answer has
// status 200 or 206, and reading its body fails if the server falls silent.
func (c *Client) get(ctx context.Context, address *url.URL, byteRange string) (*http.Response, error) {
	if c.offline {
		return nil, errors.New("not in the cache, and HF_HUB_OFFLINE is set; unset it to download")
	}
	request, err := http.NewRequest(http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "mkbundle")
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	c.authorize(request)
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{cancel: cancel, patience: c.patience}
	body.timer = time.AfterFunc(c.patience, func() { cancel(fmt.Errorf("no answer for %s", c.patience)) })
	response, err := c.http.Do(request.WithContext(ctx))
	if err != nil {
		body.stop()
		// The inner error leaves out the address, whose query may be a credential.
		failure := fmt.Errorf("cannot reach %s: %w", c.endpoint.Host, errors.Unwrap(err))
		if response != nil { // A redirect was refused.
			return nil, failure
		}
		return nil, transient{error: failure}
	}
	body.ReadCloser, response.Body = response.Body, body
	if err := c.statusError(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// watchedBody ends its request when no bytes have come for too long.
type watchedBody struct {
	io.ReadCloser
	timer    *time.Timer
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (b *watchedBody) Read(data []byte) (int, error) {
	b.timer.Reset(b.patience)
	n, err := b.ReadCloser.Read(data)
	if err != nil && !errors.Is(err, io.EOF) {
		err = transient{error: fmt.Errorf("the connection broke: %w", err)}
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}
