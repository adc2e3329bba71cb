//go:build full

package e2e

import (
	"fmt"
	"os"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// The F16 weights are 270 MB, so a copy of them cannot hide in the allowance.
func TestRealWeightsAreNeverCopied(t *testing.T) {
	const allowance = 100e6
	bundle := harness.RealBundle(t, "f16")
	var reported benchReport
	harness.Decode(t, harness.Run(t, bundle, "bench", "-c", "8192", "-p", "0", "-n", "1", "-r", "1", "--json").OK(t), &reported)

	text, err := os.ReadFile("testdata/canal.txt")
	if err != nil {
		t.Fatal(err)
	}
	server := harness.Serve(t, bundle)
	var reply completion
	server.Call(t, "/completion", harness.JSON{"prompt": string(text), "n_predict": 32, "ignore_eos": true}, &reply)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Pid))
	if err != nil {
		t.Fatal(err)
	}

	private := 1024 * (number(t, string(status), `RssAnon:\s+(\d+) kB`) + number(t, string(status), `VmSwap:\s+(\d+) kB`))
	cache := float64(reported.Cache) / float64(reported.Context) * float64(reply.Timings.Prompt+reply.Predicted)
	t.Logf("%.0f MB private, with %.0f MB of cache in use and %.0f MB of scratch", private/1e6, cache/1e6, float64(reported.Scratch)/1e6)
	if within := private < cache+float64(reported.Scratch)+allowance; !within {
		t.Error("that is over the allowance of 100 MB")
	}
}
