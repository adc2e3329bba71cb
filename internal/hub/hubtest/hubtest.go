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

// Handler serves files as the main branch of a repository, and lists them a few
// to a page.
func Handler(files map[string][]byte) http.Handler {
	const pageLength = 4
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/"+Name+"/tree/main", func(w http.ResponseWriter, r *http.Request) {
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
	mux.HandleFunc("/"+Name+"/resolve/main/{file...}", func(w http.ResponseWriter, r *http.Request) {
		if data, ok := files[r.PathValue("file")]; ok {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		} else {
			http.NotFound(w, r)
		}
	})
	return mux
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
