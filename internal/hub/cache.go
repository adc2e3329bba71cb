package hub

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// findCached returns the path of an intact copy of the file on this machine, or "". It
// looks in our cache, from which it removes a damaged copy, and then in huggingface_hub's.
func (b *blob) findCached(ctx context.Context) (string, error) {
	r := b.repository
	if path, known := r.intact[b.Path]; known {
		return path, nil
	}
	places := []string{b.path}
	if shared := r.sharedFolder(); shared != "" {
		// Without symbolic links, as on Windows, the files lie in the snapshot.
		places = append(places, filepath.Join(shared, "blobs", b.digest), filepath.Join(shared, "snapshots", r.commit, filepath.FromSlash(b.Path)))
	}
	for _, path := range places {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if b.isIntact(ctx, path, info) {
			r.intact[b.Path] = path
			return path, nil
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		fmt.Fprintf(r.client.Notes, "The cached copy of %q is damaged, and is not used: %q\n", b.Path, path)
		if path == b.path {
			os.Remove(path)
		}
	}
	return "", nil
}

func (b *blob) isIntact(ctx context.Context, path string, info fs.FileInfo) bool {
	client := b.repository.client
	if info.Size() != b.Size {
		return false
	}
	if b.digest == "" {
		return true // It is all that is known of a snapshot's file without its link.
	}
	if seen, _ := os.ReadFile(b.path + checkedSuffix); client.TrustUnchanged && string(seen) == signature(path, info) {
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	sum, meter := b.newHash(), client.Meter("Checking", b.Path, 0, b.Size)
	defer meter.Close()
	if _, err := copyAll(ctx, file, sum, meter); err != nil || !b.matches(sum) {
		os.Remove(b.path + checkedSuffix)
		return false
	}
	b.markChecked(path)
	return true
}

// checkedSuffix names the file that has the signature of the copy that was last found intact.
const checkedSuffix = ".checked"

func signature(path string, info fs.FileInfo) string {
	return fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
}

func (b *blob) markChecked(path string) {
	if info, err := os.Stat(path); err == nil && b.repository.makeFolder() == nil {
		_ = os.WriteFile(b.path+checkedSuffix, []byte(signature(path, info)), 0o666) // Without it the file is hashed again.
	}
}

// sharedFolder is the repository's in huggingface_hub's cache, which is only ever read.
func (r *Repository) sharedFolder() string {
	if r.client.sharedCache == "" {
		return ""
	}
	return filepath.Join(r.client.sharedCache, "models--"+strings.ReplaceAll(r.reference.Repository, "/", "--"))
}

// sharedListing lists the files that huggingface_hub has downloaded of the revision. It is nil if there are none.
func (r *Repository) sharedListing() (entries []entry) {
	shared, commit := r.sharedFolder(), r.revision()
	if text, err := os.ReadFile(filepath.Join(shared, "refs", filepath.FromSlash(commit))); err == nil {
		commit = strings.TrimSpace(string(text))
	}
	if shared == "" || !isCommit(commit) {
		return nil
	}
	snapshot := os.DirFS(filepath.Join(shared, "snapshots", commit))
	_ = fs.WalkDir(snapshot, ".", func(name string, _ fs.DirEntry, _ error) error {
		info, err := fs.Stat(snapshot, name)
		if err != nil || !info.Mode().IsRegular() {
			return nil
		}
		e := entry{Type: "file", Path: name, Size: info.Size(), Commit: commit}
		link, _ := fs.ReadLink(snapshot, name)
		switch digest := filepath.Base(link); {
		case isHex(digest, 64):
			e.LFS.OID = digest
		case isCommit(digest):
			e.OID = digest
		default:
			e.unhashed = true
		}
		entries = append(entries, e)
		return nil
	})
	return entries
}

func (r *Repository) revision() string { return cmp.Or(r.reference.Revision, mainBranch) }

func isCommit(text string) bool { return isHex(text, 40) }

func isHex(text string, digits int) bool {
	_, err := hex.DecodeString(text)
	return err == nil && len(text) == digits
}
