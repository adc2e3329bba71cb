package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mkbundle/internal/progress"
)

// longestWait is a little over the five minutes in which the hub counts requests.
const longestWait = 6 * time.Minute

// transient marks a failure that may pass: of the network, or an overloaded server.
type transient struct {
	error
	// wait is how long the server has asked to be left alone.
	wait time.Duration
}

func (t transient) Unwrap() error { return t.error }

func isTransient(err error) bool { return errors.As(err, new(transient)) }

// notFound is an answer of 404.
type notFound struct{ error }

func (c *Client) statusError(response *http.Response) error {
	code := response.StatusCode
	if code == http.StatusOK || code == http.StatusPartialContent {
		return nil
	}
	answer := fmt.Sprintf("%s answered %d %s", response.Request.URL.Host, code, http.StatusText(code))
	if message := c.serverMessage(response); message != "" && !strings.EqualFold(message, http.StatusText(code)) {
		answer += fmt.Sprintf(" (%.400s)", message)
	}
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%s; check the name, and %s", answer, c.accessHint())
	case code == http.StatusNotFound:
		return notFound{fmt.Errorf("%s; check the name", answer)}
	case code != http.StatusTooManyRequests && code != http.StatusRequestTimeout && code < http.StatusInternalServerError:
		return errors.New(answer)
	}
	if wait := askedWait(response.Header); wait > 0 {
		return transient{fmt.Errorf("%s; try again in %s", answer, wait), wait}
	}
	return transient{error: fmt.Errorf("%s; try again later", answer)}
}

// serverMessage returns the reason that the hub gives in a header, in JSON or as plain text.
func (c *Client) serverMessage(response *http.Response) string {
	message := response.Header.Get("X-Error-Message")
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // The status says enough without it.
	var object struct{ Error any }
	switch {
	case message != "":
	case json.Unmarshal(body, &object) == nil && object.Error != nil:
		message = fmt.Sprint(object.Error)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain"):
		message = string(body)
	}
	if c.token != "" {
		message = strings.ReplaceAll(message, c.token, "…")
	}
	return strings.TrimSpace(progress.Printable(message))
}

func (c *Client) accessHint() string {
	if c.token == "" {
		return "if the model is gated or private, accept its terms, and set HF_TOKEN or run `hf auth login`"
	}
	return fmt.Sprintf("make sure that the token in %s is valid and its owner has accepted the model's terms", c.tokenSource)
}

// askedWait reads Retry-After, which has seconds or a date, or else the hub's RateLimit header.
func askedWait(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if date, err := http.ParseTime(text); err == nil {
		return time.Until(date).Truncate(time.Second) + time.Second
	}
	if spent := regexp.MustCompile(`r=0\s*;\s*t=(\d+)`).FindStringSubmatch(header.Get("RateLimit")); text == "" && spent != nil {
		text = spent[1]
	}
	seconds, _ := strconv.ParseUint(text, 10, 32)
	return time.Duration(seconds) * time.Second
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
		failure, mayPass := errors.AsType[transient](err)
		if !mayPass || failures == attempts || failure.wait > longestWait {
			return err
		}
		if failure.wait > 0 {
			fmt.Fprintf(c.Notes, "Waiting %s, as the server asks\n", failure.wait)
		}
		if err := c.sleep(ctx, max(failure.wait, c.retryDelay<<(failures-1))); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
