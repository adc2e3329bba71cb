//go:build full

// Package clients runs the official SDKs against built bundles. They take long
// to compile, which is why they are apart from the other tests.
package clients

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

func TestMain(m *testing.M) { harness.Main(m) }

const key = "test-key"

// serve starts a model with random weights. Grammars still make its calls and its JSON right.
func serve(t *testing.T) *harness.Server {
	t.Parallel()
	return harness.Serve(t, harness.Bundle(t, testmodel.Options{Width: 64, Heads: 2}), "--temp", "0", "-c", "1024", "--api-key", key)
}

var (
	tooLong    = strings.Repeat("7", 1025)
	cities     = []string{"Zürich", "東京"}
	properties = map[string]any{"city": map[string]any{"type": "string", "enum": cities}}
	schema     = map[string]any{"type": "object", "properties": properties, "required": []string{"city"}, "additionalProperties": false}
)

func wantCity(t *testing.T, text string) {
	t.Helper()
	var value struct{ City string }
	if err := json.Unmarshal([]byte(text), &value); err != nil || !slices.Contains(cities, value.City) {
		t.Errorf("%q does not fit the schema: %v", text, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
