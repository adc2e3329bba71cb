package hub

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/internal/hub/hubtest"
)

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// damage changes a byte, and leaves the size and the time as they were.
func damage(t *testing.T, path string) {
	t.Helper()
	before, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	write(t, path, append([]byte("x"), files[model][1:]...))
	if err := os.Chtimes(path, before.ModTime(), before.ModTime()); err != nil {
		t.Fatal(err)
	}
}

func TestDamageInTheCacheIsNoticed(t *testing.T) {
	f := newFixture(t, nil)
	repository, _ := f.Open(t.Context(), tiny)
	path, _ := repository.Fetch(t.Context(), model)
	damage(t, path)
	repository, _ = f.Open(t.Context(), tiny)
	if head, err := repository.Head(t.Context(), model, 2); string(head) != "01" {
		t.Errorf("the head is %q, %v", head, err)
	}
	f.expect(t, "bytes=0-9999", "bytes=0-1", "bytes=0-9999")

	f.TrustUnchanged = true
	damage(t, path)
	wantError(t, f.fetch(t.Context(), model), "has the wrong 10000 bytes") // It was not read.
	later, _ := os.Stat(path)
	if err := os.Chtimes(path, later.ModTime(), later.ModTime().Add(1e10)); err != nil {
		t.Fatal(err)
	}
	f.offline = true
	wantError(t, f.fetch(t.Context(), model), "not in the cache")
}

// fillSharedCache lays the model out as huggingface_hub does, and returns where its bytes are.
func (f *fixture) fillSharedCache(t *testing.T, withLinks bool) string {
	folder := filepath.Join(f.sharedCache, "models--owner--tiny")
	inSnapshot := filepath.Join(folder, "snapshots", hubtest.Commit("main"), model)
	write(t, filepath.Join(folder, "refs/main"), []byte(hubtest.Commit("main")))
	write(t, inSnapshot, files[model])
	if !withLinks {
		return inSnapshot
	}
	blob := filepath.Join("blobs", hubtest.Digest(model, files[model]))
	write(t, filepath.Join(folder, blob), files[model])
	os.Remove(inSnapshot)
	if err := os.Symlink(filepath.Join("../..", blob), inSnapshot); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, blob)
}

func TestSharedCacheIsReadAndNeverWritten(t *testing.T) {
	for _, withLinks := range []bool{true, false} {
		f := newFixture(t, nil)
		path := f.fillSharedCache(t, withLinks)
		for _, f.offline = range []bool{true, false} {
			f.expect(t)
		}
		damage(t, path)
		f.expect(t, "bytes=0-9999")
		if kept, _ := os.ReadFile(path); !bytes.HasPrefix(kept, []byte("x1")) {
			t.Error("huggingface_hub's file was touched")
		}
	}
}

func TestOneCommitServesAWholeDownload(t *testing.T) {
	branches := hubtest.Branches(map[string]map[string][]byte{"main": {"config.json": []byte("new")}, "refs/pr/1": files})
	f := &fixture{}
	f.start(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/revision/") && !strings.Contains(r.URL.Path, hubtest.Commit("refs/pr/1")) && !strings.Contains(r.URL.Path, "absent") {
			t.Errorf("%s names no commit", r.URL)
		}
		branches.ServeHTTP(w, r)
	})
	for _, f.offline = range []bool{false, true} {
		repository, err := f.Open(t.Context(), Reference{Repository: hubtest.Name, Revision: "refs/pr/1"})
		if err != nil {
			t.Fatal(err)
		}
		path, err := repository.Fetch(t.Context(), "config.json")
		if got, _ := os.ReadFile(path); string(got) != "{}" {
			t.Errorf("got %q, %v", got, err)
		}
	}
	_, err := f.Open(t.Context(), tiny)
	wantError(t, err, "not in the cache")
	f.offline = false
	_, err = f.Open(t.Context(), Reference{Repository: hubtest.Name, Revision: "absent"})
	wantError(t, err, "Invalid rev id: absent")
}

func TestMirrorThatKnowsNoCommits(t *testing.T) {
	f := &fixture{}
	f.start(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/revision/") {
			http.NotFound(w, r)
		} else {
			origin.ServeHTTP(w, r)
		}
	})
	f.expect(t)
}

func TestTokenOfALogin(t *testing.T) {
	home := t.TempDir()
	for _, folder := range []string{".cache/huggingface", "xdg/huggingface", "hf", "named"} {
		write(t, filepath.Join(home, folder, "token"), []byte("\ufeff"+folder+"\r\n"))
	}
	steps := [][3]string{
		{"HOME", home, ".cache/huggingface"}, {"XDG_CACHE_HOME", home + "/xdg", "xdg/huggingface"}, {"HF_HOME", "~/hf", "hf"},
		{"HF_TOKEN_PATH", home + "/named/token", "named"}, {"HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", ""},
		{"HUGGING_FACE_HUB_TOKEN", "old", "old"}, {"HF_TOKEN", "new", "new"},
	}
	for _, step := range steps {
		t.Setenv(step[0], "")
	}
	for _, step := range steps {
		t.Setenv(step[0], step[1])
		if token, _, err := findToken(); token != step[2] || err != nil {
			t.Errorf("with %s the token is %q, %v", step[0], token, err)
		}
	}
}
