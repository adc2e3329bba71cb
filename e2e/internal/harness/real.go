//go:build full

package harness

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// RealModel is the published model that the full tests use.
const RealModel = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"

var realMutex sync.Mutex

// RealBundle returns a bundle of RealModel. quant is a value of create's --quant.
func RealBundle(t testing.TB, quant string) string {
	t.Helper()
	return PublishedBundle(t, RealModel, quant)
}

// PublishedBundle returns a bundle of a model as create names it, which
// the tests of a package share. The download goes to the user's cache.
func PublishedBundle(t testing.TB, model, quant string) string {
	t.Helper()
	realMutex.Lock()
	defer realMutex.Unlock()
	path := executable(Shared(filepath.Base(model) + "-" + quant + ".bin"))
	if _, err := os.Stat(path); err != nil {
		// The environment has the proxy and cache settings.
		Command{
			Path: Mkbundle(t), Args: []string{"create", model, "--quant", quant, "-o", path},
			Env: os.Environ(), Timeout: 10 * time.Minute,
		}.Run(t).OK(t)
	}
	return path
}
