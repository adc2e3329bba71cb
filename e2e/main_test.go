// Package e2e tests built bundles from the outside, as their users meet them.
package e2e

import (
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

func TestMain(m *testing.M) { harness.Main(m) }

// tiny is a model that answers at once. Its vocabulary is close to a token for each byte.
var tiny = testmodel.Options{Width: 64, Heads: 2, KVHeads: 1, FeedForward: 128, Type: quant.Q8_0}

// greedy makes a run repeatable, and of a known length.
var greedy = []string{"--temp", "0", "--ignore-eos"}

// with joins lists of arguments.
func with(common []string, args ...string) []string {
	return append(append([]string{}, common...), args...)
}
