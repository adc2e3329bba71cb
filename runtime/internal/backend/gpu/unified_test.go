package gpu

import (
	"math"
	"testing"
)

func TestBudget(t *testing.T) {
	const gib, plenty = 1 << 30, math.MaxInt64
	gtt, heaps := memoryPolicy{shared: true}, memoryPolicy{shared: true, managed: true}
	carved := func(m memoryPolicy, bytes int64) memoryPolicy {
		m.carveOut = bytes
		return m
	}
	for name, c := range map[string]struct {
		policy          memoryPolicy
		reading         reading
		nvidia          bool
		free, dedicated int64
	}{
		"a card":                     {memoryPolicy{}, reading{12 * gib, 12 * gib, plenty, 60 * gib}, true, 12 * gib, 12 * gib},
		"a full card":                {memoryPolicy{}, reading{0, 12 * gib, plenty, 60 * gib}, true, 1, 0},
		"a carve-out of 96 GiB":      {memoryPolicy{managed: true, reserve: gib}, reading{96 * gib, 96 * gib, plenty, 28 * gib}, false, 123 * gib, 95 * gib},
		"GTT is the host's memory":   {heaps, reading{62 * gib, 62 * gib, plenty, 120 * gib}, false, 120 * gib, 0},
		"GTT alone":                  {gtt, reading{62 * gib, 62 * gib, plenty, 120 * gib}, false, 62 * gib, 0},
		"GTT that the host is using": {gtt, reading{62 * gib, 62 * gib, plenty, 20 * gib}, false, 20 * gib, 0},
		"a Jetson's file cache":      {gtt, reading{2 * gib, 64 * gib, plenty, 50 * gib}, true, 50 * gib, 0},
		"an unknown host":            {gtt, reading{2 * gib, 64 * gib, plenty, 0}, true, 2 * gib, 0},

		"both of RADV's heaps":          {carved(heaps, gib), reading{6 * gib, 6 * gib, 3 * gib, 14 * gib}, false, 9 * gib, gib},
		"one of RADV's heaps":           {carved(gtt, gib), reading{6 * gib, 6 * gib, 3 * gib, 14 * gib}, false, 6 * gib, gib},
		"RADV's heaps on a busy host":   {carved(heaps, gib), reading{6 * gib, 6 * gib, 3 * gib, 2 * gib}, false, 3 * gib, gib},
		"RADV with 96 GiB, partly used": {carved(heaps, 96*gib), reading{64 * gib, 74 * gib, 38 * gib, 12 * gib}, false, 98 * gib, 86 * gib},
		"a carve-out and a heap":        {memoryPolicy{managed: true}, reading{2 * gib, 2 * gib, 7 * gib, 12 * gib}, false, 9 * gib, 2 * gib},
	} {
		if free, dedicated := c.policy.budget(c.reading, c.nvidia); free != c.free || dedicated != c.dedicated {
			t.Errorf("%s: %d bytes are free, %d of them dedicated; want %d and %d", name, free, dedicated, c.free, c.dedicated)
		}
	}
}
