// Package hubtest imitates Hugging Face's file API for tests.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Name is that of the one repository that Handler serves.
const Name = "owner/tiny"

// Handler serves files as the main branch of a repository.
func Handler(files map[string][]byte) http.Handler {
	return Branches(map[string]map[string][]byte{"main": files})
}

// Commit returns the commit at the tip of a branch.
func Commit(branch string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(branch))) }

// Branches serves the files of each branch, and lists them a few to a page.
func Branches(branches map[string]map[string][]byte) http.Handler {
	const pageLength = 4
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(w http.ResponseWriter, r *http.Request, branch string)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			for branch := range branches {
				if revision := r.PathValue("revision"); revision == branch || revision == Commit(branch) {
					serve(w, r, branch)
					return
				}
			}
			w.Header().Set("X-Error-Message", "Invalid rev id: "+r.PathValue("revision"))
			w.WriteHeader(http.StatusNotFound)
		})
	}
	handle("/api/models/"+Name+"/revision/{revision}", func(w http.ResponseWriter, _ *http.Request, branch string) {
		_ = json.NewEncoder(w).Encode(map[string]string{"id": Name, "sha": Commit(branch)})
	})
	handle("/api/models/"+Name+"/tree/{revision}", func(w http.ResponseWriter, r *http.Request, branch string) {
		files := branches[branch]
		cursor, _ := strconv.Atoi(r.FormValue("cursor"))
		names := slices.Sorted(maps.Keys(files))[cursor:]
		if len(names) > pageLength {
			names = names[:pageLength]
			w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?cursor=%d>; rel="next"`, r.Host, r.URL.Path, cursor+pageLength))
		}
		page := []any{map[string]any{"type": "directory", "path": "folder"}}
		for _, name := range names {
			page = append(page, describe(name, files[name]))
		}
		_ = json.NewEncoder(w).Encode(page)
	})
	handle("/"+Name+"/resolve/{revision}/{file...}", func(w http.ResponseWriter, r *http.Request, branch string) {
		if data, ok := branches[branch][r.PathValue("file")]; ok {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		} else {
			http.NotFound(w, r)
		}
	})
	return mux
}

// Digest returns the hash by which the hub and huggingface_hub's cache know a file.
func Digest(name string, data []byte) string {
	if lfs, isLarge := describe(name, data)["lfs"].(map[string]any); isLarge {
		return lfs["oid"].(string)
	}
	return describe(name, data)["oid"].(string)
}

func describe(name string, data []byte) map[string]any {
	entry := map[string]any{"type": "file", "path": name, "size": len(data)}
	if strings.HasSuffix(name, ".gguf") || strings.HasSuffix(name, ".safetensors") {
		entry["lfs"] = map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(data)), "size": len(data)}
		data = []byte("a Git LFS pointer")
	}
	entry["oid"] = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data)))
	return entry
}
