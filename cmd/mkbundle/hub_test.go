package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/hub/hubtest"
	"mkbundle/internal/testkit/testmodel"
)

func (w *workspace) serve(handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	w.Cleanup(server.Close)
	w.environment = append(w.environment, "HF_HUB_OFFLINE=", "HF_ENDPOINT="+server.URL)
	return server
}

func TestDownloadedFolderEqualsLocalOneAndWorksOffline(t *testing.T) {
	w := newWorkspace(t)
	folder := newFolder(t, "llama3")
	server := w.serve(hubtest.Handler(folder))
	w.succeeds(w.packer, "create", folder.Write(t), "-o", "local.gguf")
	w.succeeds(w.packer, words("create hf:owner/tiny -o online.gguf")...)
	server.Close()
	w.succeeds(w.packer, words("create hf:owner/tiny -o offline.gguf")...)
	if want := w.read("local.gguf"); !bytes.Equal(w.read("online.gguf"), want) || !bytes.Equal(w.read("offline.gguf"), want) {
		t.Error("the three conversions differ")
	}
}

func TestDownloadedGGUF(t *testing.T) {
	w := newWorkspace(t)
	o := tinyModel
	o.Metadata = gguf.Metadata{"general.description": strings.Repeat("a long header ", 400_000)}
	model := testmodel.Bytes(o)
	w.serve(hubtest.Handler(map[string][]byte{"q8/tiny.gguf": model, "other.gguf": []byte("<html>")}))
	w.fails(exitFailure, "it has other.gguf, q8/tiny.gguf", w.packer, words("create hf:owner/tiny -o out")...)
	w.fails(exitFailure, "has no file tiny.gguf", w.packer, words("create hf:owner/tiny/tiny.gguf -o out")...)
	w.fails(exitFailure, "HTML page", w.packer, words("create hf:owner/tiny/other.gguf -o out")...)
	w.fails(exitFailure, "check the name", w.packer, words("create hf:owner/absent -o out")...)
	w.succeeds(w.packer, words("create hf:owner/tiny/q8/tiny.gguf -o copy.gguf")...)
	if !bytes.Equal(w.read("copy.gguf"), model) {
		t.Error("the model changed")
	}
	want := w.succeeds(w.packer, words("run model.gguf "+completion)...)
	if got := w.succeeds(w.packer, words("run hf:owner/tiny/q8/tiny.gguf "+completion)...); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusalComesBeforeTheDownload(t *testing.T) {
	w := newWorkspace(t)
	o := tinyModel
	o.Metadata = gguf.Metadata{"general.architecture": "mamba"}
	w.serve(hubtest.Handler(map[string][]byte{"only.gguf": testmodel.Bytes(o)}))
	w.fails(exitFailure, "mamba", w.packer, words("create hf:owner/tiny -o out")...)
	if cached, _ := filepath.Glob(filepath.Join(w.cache, "hub/*/owner/tiny/*")); len(cached) != 1 {
		t.Errorf("the cache holds more than the listing: %q", cached)
	}
}

func TestProxyIsUsed(t *testing.T) {
	w := newWorkspace(t)
	proxy := w.serve(hubtest.Handler(map[string][]byte{"only.gguf": w.read("model.gguf")}))
	// Only the proxy can answer for a name that is reserved never to exist.
	w.environment = append(w.environment, "HF_ENDPOINT=http://hub.invalid", "HTTP_PROXY="+proxy.URL)
	w.succeeds(w.packer, words("create hf:owner/tiny -o copy.gguf")...)
	if !bytes.Equal(w.read("copy.gguf"), w.read("model.gguf")) {
		t.Error("the model changed")
	}
}
