package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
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
	mainBranch = "main"

	maxListingPages     = 100
	maxListingPageBytes = 16 << 20
	// cachedPatience is how long a listing is waited for when an older one is at hand.
	cachedPatience = 5 * time.Second
)

// Repository is a model's repository at one commit. It is for one goroutine.
type Repository struct {
	client    *Client
	reference Reference
	commit    string // empty if the server does not say
	folder    string // in the cache
	files     map[string]entry

	// By name, the paths of the files that have been checked, and what has been downloaded of the start of others.
	intact map[string]string
	heads  map[string][]byte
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

	// Commit is the one that was listed. Only our cache has it.
	Commit string `json:"listed_commit,omitempty"`
	// unhashed marks a file of huggingface_hub's cache whose hash is not known.
	unhashed bool
}

// Open lists a repository, and keeps to the commit that its revision names now. If the
// server cannot be reached, it uses the last listing that it saw, or huggingface_hub's cache.
func (c *Client) Open(ctx context.Context, reference Reference) (*Repository, error) {
	server := strings.NewReplacer(":", "_", "/", "_").Replace(c.endpoint.Host + strings.TrimRight(c.endpoint.Path, "/"))
	r := &Repository{
		client: c, reference: Reference{Repository: reference.Repository, Revision: reference.Revision},
		folder: filepath.Join(c.cache, server, filepath.FromSlash(reference.Repository)),
		files:  map[string]entry{}, intact: map[string]string{}, heads: map[string][]byte{},
	}
	entries, err := r.listing(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r, err)
	}
	for _, e := range entries {
		if e.Type == "file" && e.Size >= 0 {
			r.files[e.Path] = e
		}
		if isCommit(e.Commit) {
			r.commit = e.Commit
		}
	}
	return r, nil
}

// String names the repository as users write it.
func (r *Repository) String() string { return r.reference.String() }

// Names returns the paths of all files, sorted.
func (r *Repository) Names() []string { return slices.Sorted(maps.Keys(r.files)) }

// Size returns a file's size, and whether there is such a file.
func (r *Repository) Size(name string) (int64, bool) {
	e, ok := r.files[name]
	return e.Size, ok
}

func (r *Repository) listing(ctx context.Context) (entries []entry, err error) {
	path := filepath.Join(r.folder, "listing.json")
	if r.reference.Revision != "" {
		path = filepath.Join(r.folder, fmt.Sprintf("listing-%.8x.json", sha256.Sum256([]byte(r.reference.Revision))))
	}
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
		// A snapshot has only the files that someone asked for, so it is the last resort.
		if snapshot := r.sharedListing(); snapshot != nil && (r.client.offline || isTransient(err)) {
			if !r.client.offline {
				fmt.Fprintf(r.client.Notes, "Using what huggingface_hub has cached of %s (%v)\n", r, err)
			}
			return snapshot, nil
		}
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

// findCommit returns "" if the server does not say, as some mirrors do not. The
// hashes in the listing still keep two commits from being mixed.
func (r *Repository) findCommit(ctx context.Context) (string, error) {
	response, err := r.client.get(ctx, r.client.endpoint.JoinPath("api/models", r.reference.Repository, "revision", url.PathEscape(r.revision())), "")
	if errors.As(err, new(notFound)) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxListingPageBytes))
	var model struct{ SHA string }
	if err != nil || json.Unmarshal(text, &model) != nil || !isCommit(model.SHA) {
		return "", err
	}
	return model.SHA, nil
}

func (r *Repository) list(ctx context.Context) ([]entry, error) {
	commit, err := r.findCommit(ctx)
	if err != nil {
		return nil, err
	}
	address := r.client.endpoint.JoinPath("api/models", r.reference.Repository, "tree", url.PathEscape(cmp.Or(commit, r.revision())))
	address.RawQuery = "recursive=true"
	var entries []entry
	for range maxListingPages {
		page, next, err := r.listPage(ctx, address)
		for i := range page {
			page[i].Commit = commit
		}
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
		return nil, nil, transient{error: errors.New("the server's answer is not a list of files; check HF_ENDPOINT and your proxy")}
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
