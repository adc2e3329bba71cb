package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mkbundle/internal/cachedir"
	"mkbundle/internal/progress"
	"mkbundle/internal/textfile"
)

// FromEnvironment returns a client set up by huggingface_hub's variables and
// files, and by the proxy variables.
func FromEnvironment() (*Client, error) {
	endpoint, err := url.Parse(cmp.Or(variable("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT must be an address that starts with https:// or http://")
	}
	cache, err := cachedir.Path("hub")
	if err != nil {
		return nil, err
	}
	c := &Client{
		Notes: io.Discard, endpoint: endpoint, cache: cache, offline: isSet("HF_HUB_OFFLINE"),
		sharedCache: cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"), inHome("hub")),
		patience:    2 * time.Minute, retryDelay: time.Second, sleep: sleep,
	}
	c.Meter = func(verb, name string, done, total int64) io.WriteCloser {
		return progress.Start(c.Notes, verb+" "+path.Base(name), done, total)
	}
	if c.token, c.tokenSource, err = findToken(); err != nil {
		return nil, err
	}
	if strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%s holds characters that no token has; copy it again", c.tokenSource)
	}
	c.http = &http.Client{CheckRedirect: c.redirect} // The default transport honours the proxy variables.
	return c, nil
}

// findToken returns the token of a variable or else of `hf auth login`, and where it is from.
func findToken() (token, source string, err error) {
	for _, name := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token := variable(name); token != "" {
			return token, name, nil
		}
	}
	path := cmp.Or(pathVariable("HF_TOKEN_PATH"), inHome("token"))
	if _, err := os.Stat(path); err != nil || isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return "", "", nil
	}
	if token, err = textfile.ReadFile(path); err != nil {
		return "", "", fmt.Errorf("%w; log in again, or set HF_TOKEN", err)
	}
	return strings.TrimSpace(token), path, nil
}

// inHome returns a path in huggingface_hub's folder, which is the same on every system. It is empty if there is none.
func inHome(name string) string {
	if home := pathVariable("HF_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	if cache := cmp.Or(pathVariable("XDG_CACHE_HOME"), expandHome("~/.cache")); cache != "" {
		return filepath.Join(cache, "huggingface", name)
	}
	return ""
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func pathVariable(name string) string { return expandHome(variable(name)) }

func isSet(name string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(variable(name)))
}

func expandHome(path string) string {
	if !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, path[1:])
}
