//go:build full

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

// holdings are what a server could leak.
type holdings struct{ goroutines, mappings, files, heapKiB, residentKiB int }

// leastHoldings takes the least of some looks, since connections close and garbage is collected in their own time.
func leastHoldings(t *testing.T, s *harness.Server) holdings {
	t.Helper()
	least := holdings{1 << 30, 1 << 30, 1 << 30, 1 << 30, 1 << 30}
	for range 50 {
		result(t, s, "/completion", "talk")
		_, metrics := s.Fetch(t, "/metrics", nil)
		metric := func(name string) int {
			value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(metrics)[1], 64)
			must(t, err)
			return int(value)
		}
		files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.Pid))
		must(t, err)
		least = holdings{
			min(least.goroutines, metric("go_goroutines")), min(least.mappings, strings.Count(procFile(t, s.Pid, "maps"), "\n")),
			min(least.files, len(files)), min(least.heapKiB, metric("go_memstats_heap_alloc_bytes")>>10), min(least.residentKiB, residentKiB(t, s.Pid)),
		}
	}
	return least
}

func TestAThousandLoadsLeakNothing(t *testing.T) {
	t.Parallel()
	s := harness.Command{Path: team(t), Args: []string{"--models-max", "1", "-n", "2", "-t", "2"}, Timeout: 10 * time.Minute}.Serve(t)
	unloads := func() int { return strings.Count(s.Stderr.String(), "model unloaded") }
	churn := func(until int) {
		var clients sync.WaitGroup
		for model, path := range map[string]string{"talk": "/completion", "other": "/v1/chat/completions", "vectors": "/v1/embeddings", "rank": "/v1/rerank"} {
			want := result(t, s, path, model)
			clients.Go(func() {
				for unloads() < until && !t.Failed() {
					if got := result(t, s, path, model); got != want {
						t.Errorf("%s gave %s, and at first %s", model, got, want)
					}
				}
			})
		}
		// This client leaves in mid-reply.
		clients.Go(func() {
			for unloads() < until && !t.Failed() {
				reply := s.Request(t, "/completion", harness.JSON{"model": "other", "prompt": "Once", "n_predict": 200, "ignore_eos": true, "stream": true})
				if reply.Body.Close(); reply.StatusCode != http.StatusOK {
					t.Errorf("status %d", reply.StatusCode)
				}
			}
		})
		clients.Wait()
	}
	churn(100)
	before := leastHoldings(t, s)
	churn(unloads() + 1000)
	after := leastHoldings(t, s)
	t.Logf("before %+v, after %+v", before, after)
	// Go's heap and threads add a few mappings. One lost for each load would be a thousand.
	if after.goroutines > before.goroutines+2 || after.mappings > before.mappings+30 || after.files > before.files+2 ||
		after.heapKiB > before.heapKiB+4<<10 || after.residentKiB > before.residentKiB+16<<10 {
		t.Error("something has leaked")
	}
}
