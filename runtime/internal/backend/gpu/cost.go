package gpu

import (
	"math"

	"mkbundle/runtime/internal/backend"
)

// Where a driver bounds how long the GPU may work without a pause, it cuts launches
// between blocks. Lowering tells it how long a block takes, and keeps each one short.

// A cost is the work of one block.
type cost struct {
	// panel is the multiply-adds of a quantized product's panels, and scalar all others.
	panel, scalar int
	bytes         int
}

// A pace has the seconds that one processor takes for each unit of a cost.
type pace struct{ panel, scalar, bytes float64 }

// paceOf goes by what was measured, or else by the slowest GPUs.
func (d *device) paceOf(measured backend.Measured) pace {
	const slowestPrefill, slowestDecode, bus = 10e9, 1e9, 8e9
	processors := float64(d.processors)
	speed, scalarShare := backend.Speed{Prefill: slowestPrefill * processors, Decode: slowestDecode * processors}, 4.0
	if measured.Known() {
		speed = measured.GPU
		if d.features.tensorTypes != 0 {
			scalarShare = 16
		}
	}
	// The timing's weights were all in the GPU's own memory.
	if d.memory.managed {
		speed.Decode = min(speed.Decode, bus)
	}
	return pace{processors / speed.Prefill, scalarShare * processors / speed.Prefill, processors / speed.Decode}
}

func (p pace) seconds(c cost) float64 {
	return p.panel*float64(c.panel) + p.scalar*float64(c.scalar) + p.bytes*float64(c.bytes)
}

// shallowest is the least depth of a shape. No GPU takes long over that many positions.
const shallowest = 2048

// longestWalk returns how many positions a block of attention may take, at a cost for each.
func (d *device) longestWalk(position cost) int {
	if d.traits.Submission == 0 {
		return math.MaxInt32
	}
	return max(int(min(d.traits.Submission.Seconds()/d.pace.seconds(position), math.MaxInt32)), shallowest)
}

// depthOf returns a bound on a batch's positions that seldom changes, so that few graphs are
// needed. It is zero where launches do not depend on it.
func (d *device) depthOf(b *backend.Batch) int {
	if d.traits.Submission == 0 {
		return 0
	}
	depth := shallowest
	for i := range b.Spans {
		for depth < b.Spans[i].End() {
			depth *= 2
		}
	}
	return depth
}
