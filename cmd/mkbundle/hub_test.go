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

func TestWaysToNameADownload(t *testing.T) {
	w := newWorkspace(t)
	model, wrong := w.read("model.gguf"), []byte("<html>")
	w.serve(hubtest.Branches(map[string]map[string][]byte{
		"main": {"t-Q4_K_M.gguf": wrong, "t-Q5_0.gguf": model},
		"v2":   {"t-Q4_K_M.gguf": wrong, "t-Q5_0.gguf": wrong, "t-Q6_K.gguf": model, "small/t.gguf": model},
	}))
	for _, named := range []string{
		"hf:owner/tiny@v2:Q6_K", "hf.co/owner/tiny:Q5_0", "https://huggingface.co/owner/tiny/resolve/v2/t-Q6_K.gguf?download=true",
		"https://huggingface.co/owner/tiny/tree/v2/small", "-hf owner/tiny:q5_0", "--hf-repo=owner/tiny -hff t-Q5_0.gguf",
	} {
		if w.succeeds(w.packer, words("create "+named+" -o copy.gguf")...); !bytes.Equal(w.read("copy.gguf"), model) {
			t.Errorf("%s gives another file", named)
		}
	}
	want := w.succeeds(w.packer, words("run model.gguf "+completion)...)
	for _, line := range []string{"-hf owner/tiny:Q5_0 " + completion, "run --quant q8_0 " + completion + " -hf owner/tiny:Q5_0"} {
		if got := w.succeeds(w.packer, words(line)...); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	w.fails(exitUsage, "-hf needs a repository", w.packer, words("run -hff t.gguf")...)
}

func TestDownloadedLlamafile(t *testing.T) {
	w := newWorkspace(t)
	model := string(w.read("model.gguf"))
	w.serve(hubtest.Handler(map[string][]byte{
		"t.Q4_K_M.llamafile": newLlamafile(map[string]string{"t.gguf": model, ".args": "-m\nt.gguf\n--temp\n0.25\n...\n"}),
		"two.llamafile":      newLlamafile(map[string]string{"a.gguf": "GGUF", "b.gguf": model}),
		"bare.llamafile":     newLlamafile(nil),
	}))
	w.succeeds(w.packer, words("create hf:owner/tiny -o out")...)
	if got := w.succeeds(w.packer, "inspect", "out"); !strings.Contains(got, "--temp 0.25") {
		t.Errorf("its arguments are lost: %s", got)
	}
	want := w.succeeds(w.packer, words("run model.gguf "+completion)...)
	if got := w.succeeds(w.packer, words("run hf:owner/tiny/two.llamafile@b.gguf "+completion)...); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	w.fails(exitFailure, "as in hf:owner/tiny/two.llamafile@a.gguf", w.packer, words("create hf:owner/tiny/two.llamafile -o other")...)
	w.fails(exitFailure, "no model in it", w.packer, words("create hf:owner/tiny:bare -o other")...)
}

func TestLicensesFollowTheModelIntoItsBundle(t *testing.T) {
	w := newWorkspace(t)
	o := tinyModel
	o.Metadata = gguf.Metadata{"general.license": "gemma"}
	w.serve(hubtest.Handler(map[string][]byte{"t.gguf": testmodel.Bytes(o), "LICENSE.txt": []byte("Be \x1b[2Jkind."), "NOTICE": []byte("By us.")}))
	carded := newFolder(t, "llama3")
	carded["README.md"] = []byte("---\r\ntags:\r\n- chat\r\nlicense:\r\n- mit\r\n---\r\nlicense: prose\r\n")
	w.succeeds(w.packer, "create", "a=hf:owner/tiny", "b="+carded.Write(t), "-o", "both")
	w.succeeds(w.packer, words("create model.gguf -o none")...)
	notices := w.succeeds(w.packer, "licenses")
	for _, want := range []string{"The Go runtime", "github.com/spf13/pflag", "github.com/prometheus/client_golang: NOTICE", "Apache License"} {
		if !strings.Contains(notices, want) {
			t.Errorf("the notices lack %q", want)
		}
	}
	for bundle, wants := range map[string][]string{
		"both": {"general.license: gemma", "models/a/LICENSE", "Be ␛[2Jkind.\n\nBy us.", "says:\n\nlicense:\n- mit\n"}, "none": {"came with no licence"},
	} {
		own, follows := strings.CutPrefix(w.succeeds(w.path(bundle), "--licenses"), notices)
		for _, want := range wants {
			if !follows || !strings.Contains(own, want) || strings.Contains(own, "prose") {
				t.Errorf("%s lacks %q after the notices: %.2000s", bundle, want, own)
			}
		}
	}
}
