package plan

import (
	"fmt"
	"math"
	"slices"

	"mkbundle/internal/units"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// Smaller batches are decoding, and are never streamed.
const fewestStreamedRows = 32

// A Stream is the host's segments that a GPU computes instead in large batches,
// fetching their weights each time.
type Stream struct {
	Device int // an index into Plan.Shares, whose Bytes include the stream's
	Part   backend.Part
	// Rows is the smallest batch for which that was measured to be faster.
	Rows int
}

// mayStream reports whether a plan leaves the host work that a timed GPU could take.
func (p *planner) mayStream(plan *Plan) bool {
	if p.options.NoStreaming || !plan.UsesGPU() {
		return false
	}
	measured := p.infos[p.mainGPU()].Measured
	return measured.Known() && measured.Upload > 0 && plan.Shares[host].Part.Work().MultiplyAdds > 0
}

func (p *planner) mainGPU() int { return p.options.MainGPU + 1 }

// streamable marks the runs of the host's ops that have weights and no state.
func (p *planner) streamable(deviceOf []int, limits backend.Limits) []bool {
	ops, marked := p.program.MainOps(), make([]bool, len(p.program.Ops))
	if !p.streaming {
		return marked
	}
	movable := func(i int) bool {
		o := ops[i]
		_, embeds := o.Func.(*op.Embed)
		return deviceOf[i] == host && !embeds && !o.Out.Selected && o.Cache() == nil && o.State() == nil &&
			p.devices[p.mainGPU()].Check(o, limits) == nil
	}
	for start := 0; start < len(ops); start++ {
		end := start
		for end < len(ops) && movable(end) {
			end++
		}
		if slices.ContainsFunc(ops[start:end], func(o op.Op) bool { return o.Matrices() != nil }) {
			for i := start; i < end; i++ {
				marked[i] = true
			}
		}
		start = end
	}
	return marked
}

// addStream gives the main GPU a part to stream, from the batch size at which the
// time saved on arithmetic pays for the copies.
func (p *planner) addStream(plan *Plan, part backend.Part) {
	gpu := p.mainGPU()
	measured, work := p.infos[gpu].Measured, part.Work()
	savedPerRow := float64(work.MultiplyAdds) * (1/measured.Host.Prefill - 1/measured.GPU.Prefill)
	rows := max(math.Ceil(float64(work.Stored)/measured.Upload/savedPerRow), fewestStreamedRows)
	if pays := savedPerRow > 0 && rows <= float64(plan.Limits.Rows); !pays {
		return
	}
	plan.Stream = &Stream{gpu, part, int(rows)}
	plan.Shares[gpu].Bytes.Scratch += p.devices[gpu].Size(part, plan.Limits).Total()
}

// turn estimates the seconds of a typical turn. It weighs faster prompts against
// the layers that a stream's buffers push off the GPU, which slow decoding.
func (p *planner) turn(plan *Plan) (seconds float64) {
	measured := p.infos[p.mainGPU()].Measured
	own := plan.Shares[host].Part.Work()
	if plan.Stream != nil {
		streamed := plan.Stream.Part.Work()
		own.MultiplyAdds -= streamed.MultiplyAdds
		batches := math.Ceil(backend.TurnPrompt / float64(plan.Limits.Rows))
		seconds += batches * float64(streamed.Stored) / measured.Upload
		seconds += measured.GPU.Turn(backend.Work{MultiplyAdds: streamed.MultiplyAdds})
	}
	for _, share := range plan.Shares[host+1:] {
		seconds += measured.GPU.Turn(share.Part.Work())
	}
	return seconds + measured.Host.Turn(own)
}

func (p *Plan) describeStream() string {
	return fmt.Sprintf("batches of %d tokens or more stream %s of the CPU's weights through %s",
		p.Stream.Rows, units.Bytes(p.Stream.Part.Work().Stored), p.deviceName(p.Stream.Device))
}
