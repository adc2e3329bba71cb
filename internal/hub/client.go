// Package hub downloads model files from Hugging Face, or a server like it, into
// a cache.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"mkbundle/internal/cachedir"
)

// Client talks to one server. Get one from FromEnvironment.
type Client struct {
	// Meter, if set, starts a progress display for a download of total bytes,
	// of which done are there already.
	Meter func(name string, done, total int64) io.WriteCloser
	// Notes receives a line when the client waits for another process or falls back on its cache.
	Notes io.Writer

	endpoint *url.URL
	token    string
	cache    string
	offline  bool
	http     *http.Client

	patience   time.Duration // with a silent server
	retryDelay time.Duration // the first; it doubles
}

// FromEnvironment returns a client set up by HF_ENDPOINT, HF_TOKEN,
// HF_HUB_OFFLINE and the proxy variables.
func FromEnvironment() (*Client, error) {
	variable := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	endpoint, err := url.Parse(cmp.Or(variable("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT must be an address that starts with https:// or http://")
	}
	cache, err := cachedir.Path("hub")
	if err != nil {
		return nil, err
	}
	c := &Client{
		Notes: io.Discard, endpoint: endpoint, token: variable("HF_TOKEN"), cache: cache,
		offline:  slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(variable("HF_HUB_OFFLINE"))),
		patience: 2 * time.Minute, retryDelay: time.Second,
	}
	if strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("HF_TOKEN holds characters that no token has; copy it again")
	}
	c.http = &http.Client{CheckRedirect: c.redirect} // The default transport honours the proxy variables.
	return c, nil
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

// transient marks a failure that may pass: of the network, or an overloaded server.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

func isTransient(err error) bool { return errors.As(err, new(transient)) }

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
		return nil, transient{failure}
	}
	body.ReadCloser, response.Body = response.Body, body
	if err := c.statusError(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

func (c *Client) statusError(response *http.Response) error {
	code := response.StatusCode
	answer := fmt.Sprintf("%s answered %d %s", response.Request.URL.Host, code, http.StatusText(code))
	switch {
	case code == http.StatusOK || code == http.StatusPartialContent:
		return nil
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%s; check the name, and %s", answer, c.accessHint())
	case code == http.StatusNotFound:
		return fmt.Errorf("%s; check the name", answer)
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return transient{fmt.Errorf("%s; try again later", answer)}
	}
	return errors.New(answer)
}

func (c *Client) accessHint() string {
	if c.token == "" {
		return "if the model is gated or private, accept its terms and set HF_TOKEN"
	}
	return "make sure that HF_TOKEN is valid and its owner has accepted the model's terms"
}

// retry repeats attempt while it fails transiently. Attempts that got further
// than all before them do not count, so a long download survives a bad line.
func (c *Client) retry(ctx context.Context, attempt func() (reached int64, err error)) error {
	const attempts = 4
	var furthest int64
	for failures := 0; ; {
		reached, err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if failures++; reached > furthest {
			furthest, failures = reached, 1
		}
		if !isTransient(err) || failures == attempts {
			return err
		}
		select {
		case <-time.After(c.retryDelay << (failures - 1)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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
		err = transient{fmt.Errorf("the connection broke: %w", err)}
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
