package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"mkbundle/internal/atomicfile"
)

const (
	maxListingPages     = 100
	maxListingPageBytes = 16 << 20
	// cachedPatience is how long a listing is waited for when an older one is at hand.
	cachedPatience = 5 * time.Second
)

// Repository is the main branch of a model's repository.
type Repository struct {
	client *Client
	name   string
	folder string // in the cache
	files  map[string]entry
}

// entry is a line of a listing, in the server's shape.
type entry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"` // Git's SHA-1
	LFS  struct {
		OID string `json:"oid"` // the SHA-256 of a large file
	} `json:"lfs,omitzero"`
}

// Open lists the repository called OWNER/NAME. If the server cannot be reached,
// it uses the last listing that it saw.
func (c *Client) Open(ctx context.Context, name string) (*Repository, error) {
	if !regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`).MatchString(name) {
		return nil, fmt.Errorf("%q is not a repository's name; write hf:OWNER/REPO or hf:OWNER/REPO/FILE", name)
	}
	server := strings.NewReplacer(":", "_", "/", "_").Replace(c.endpoint.Host + strings.TrimRight(c.endpoint.Path, "/"))
	r := &Repository{client: c, name: name, folder: filepath.Join(c.cache, server, filepath.FromSlash(name)), files: map[string]entry{}}
	entries, err := r.listing(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r, err)
	}
	for _, e := range entries {
		if e.Type == "file" && e.Size >= 0 {
			r.files[e.Path] = e
		}
	}
	return r, nil
}

// String names the repository as users write it.
func (r *Repository) String() string { return "hf:" + r.name }

// Names returns the paths of all files, sorted.
func (r *Repository) Names() []string { return slices.Sorted(maps.Keys(r.files)) }

// Size returns a file's size, and whether there is such a file.
func (r *Repository) Size(name string) (int64, bool) {
	e, ok := r.files[name]
	return e.Size, ok
}

func (r *Repository) listing(ctx context.Context) (entries []entry, err error) {
	path := filepath.Join(r.folder, "listing.json")
	var cached []entry
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &cached) != nil {
		cached = nil
	}
	switch {
	case cached == nil:
		err = r.client.retry(ctx, func() (int64, error) {
			entries, err = r.list(ctx)
			return 0, err
		})
	case r.client.offline:
		return cached, nil
	default:
		brief, cancel := context.WithTimeout(ctx, cachedPatience)
		defer cancel()
		if entries, err = r.list(brief); isTransient(err) && ctx.Err() == nil {
			fmt.Fprintf(r.client.Notes, "Using the cached %s (%v)\n", r, err)
			return cached, nil
		}
	}
	if err != nil || slices.Equal(entries, cached) {
		return entries, err
	}
	if err := r.makeFolder(); err != nil {
		return nil, err
	}
	return entries, atomicfile.Write(ctx, path, 0o666, 0, func(file *os.File) error { return json.NewEncoder(file).Encode(entries) })
}

func (r *Repository) makeFolder() error {
	if err := os.MkdirAll(r.folder, 0o700); err != nil { // Gated models are not for other users.
		return fmt.Errorf("cannot make the cache: %w; set MKBUNDLE_CACHE to a folder that you can write", err)
	}
	return nil
}

func (r *Repository) list(ctx context.Context) ([]entry, error) {
	address := r.client.endpoint.JoinPath("api/models", r.name, "tree/main")
	address.RawQuery = "recursive=true"
	var entries []entry
	for range maxListingPages {
		page, next, err := r.listPage(ctx, address)
		if entries = append(entries, page...); err != nil || next == nil {
			return entries, err
		}
		address = next
	}
	return nil, fmt.Errorf("the list of files goes on for over %d pages", maxListingPages)
}

func (r *Repository) listPage(ctx context.Context, address *url.URL) (page []entry, next *url.URL, err error) {
	response, err := r.client.get(ctx, address, "")
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxListingPageBytes))
	if err != nil {
		return nil, nil, err
	}
	if json.Unmarshal(text, &page) != nil {
		// Transient, because a captive portal answers so and the cache still serves.
		return nil, nil, transient{errors.New("the server's answer is not a list of files; check HF_ENDPOINT and your proxy")}
	}
	link := regexp.MustCompile(`<([^>]*)>;\s*rel="next"`).FindStringSubmatch(response.Header.Get("Link"))
	if link == nil {
		return page, nil, nil
	}
	linked, err := url.Parse(link[1])
	if err != nil {
		return nil, nil, errors.New("the server's link to the rest of the list is malformed")
	}
	// Mirrors pass on the origin's links, so only the cursor is taken from them.
	next = new(*address)
	next.RawQuery = linked.RawQuery
	return page, next, nil
}
