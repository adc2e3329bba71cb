package host

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestTheLimitFollowsWhatIsLive(t *testing.T) {
	const limit, live = 100 << 20, 200 << 20
	t.Setenv("GOMEMLIMIT", "")
	LimitGarbage(limit)
	held := make([]byte, live)
	for debug.SetMemoryLimit(-1) < live {
		runtime.GC()
	}
	runtime.KeepAlive(held)
	for debug.SetMemoryLimit(-1) != limit {
		runtime.GC()
	}
}
