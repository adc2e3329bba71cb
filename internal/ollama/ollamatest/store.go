// Package ollamatest makes stores like Ollama's for tests.
package ollamatest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A Store is a folder for OLLAMA_MODELS.
type Store string

// Write saves a file in the store.
func (s Store) Write(t testing.TB, name, content string) {
	t.Helper()
	path := filepath.Join(string(s), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// BlobName is where in a store that content lies.
func BlobName(content string) string {
	return fmt.Sprintf("blobs/sha256-%x", sha256.Sum256([]byte(content)))
}

// Manifest saves layers, given as pairs of a kind such as "model" and its content,
// and returns their manifest. The kind "config" is the model's configuration.
func (s Store) Manifest(t testing.TB, layers ...string) string {
	t.Helper()
	var manifest struct {
		Config any   `json:"config"`
		Layers []any `json:"layers"`
	}
	for layer := range slices.Chunk(append([]string{"config", "{}"}, layers...), 2) {
		kind, content := layer[0], layer[1]
		s.Write(t, BlobName(content), content)
		blob := map[string]any{
			"mediaType": "application/vnd.ollama.image." + kind, "digest": fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))), "size": len(content),
		}
		if kind == "config" {
			manifest.Config = blob
		} else {
			manifest.Layers = append(manifest.Layers, blob)
		}
	}
	text, err := json.Marshal(manifest)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Add saves a model of Ollama's library as NAME/TAG.
func (s Store) Add(t testing.TB, name string, layers ...string) {
	t.Helper()
	s.Write(t, "manifests/registry.ollama.ai/library/"+name, s.Manifest(t, layers...))
}
