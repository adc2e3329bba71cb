package gpu

import "testing"

func TestBudget(t *testing.T) {
	const gib = 1 << 30
	for name, c := range map[string]struct {
		policy          memoryPolicy
		device, system  int64
		nvidia          bool
		free, dedicated int64
	}{
		"a card":                     {memoryPolicy{}, 12 * gib, 60 * gib, true, 12 * gib, 12 * gib},
		"a full card":                {memoryPolicy{}, 0, 60 * gib, true, 1, 0},
		"a carve-out of 96 GiB":      {memoryPolicy{managed: true, reserve: gib}, 96 * gib, 28 * gib, false, 123 * gib, 95 * gib},
		"GTT is the host's memory":   {memoryPolicy{shared: true, managed: true}, 62 * gib, 120 * gib, false, 120 * gib, 0},
		"GTT alone":                  {memoryPolicy{shared: true}, 62 * gib, 120 * gib, false, 62 * gib, 0},
		"GTT that the host is using": {memoryPolicy{shared: true}, 62 * gib, 20 * gib, false, 20 * gib, 0},
		"a Jetson's file cache":      {memoryPolicy{shared: true}, 2 * gib, 50 * gib, true, 50 * gib, 0},
		"an unknown host":            {memoryPolicy{shared: true}, 2 * gib, 0, true, 2 * gib, 0},
	} {
		if free, dedicated := c.policy.budget(c.device, c.system, c.nvidia); free != c.free || dedicated != c.dedicated {
			t.Errorf("%s: %d bytes are free, %d of them dedicated; want %d and %d", name, free, dedicated, c.free, c.dedicated)
		}
	}
}
