package host

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

var limitHeap sync.Once

// LimitGarbage has the collector keep Go's memory under a limit, where by default it
// lets the heap double. If what is live leaves too little room under that, as with
// many models, the limit follows it, so the collector never thrashes. GOMEMLIMIT overrides it.
func LimitGarbage(limit int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		limitHeap.Do(func() { adjustLimit(limit) })
	}
}

// adjustLimit runs again after each collection.
func adjustLimit(least int64) {
	const room = 64 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(live)
	used := int64(live[0].Value.Uint64() + live[1].Value.Uint64())
	debug.SetMemoryLimit(max(least, used+used/8+room))
	runtime.AddCleanup(new(*byte), adjustLimit, least)
}
