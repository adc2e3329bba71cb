package plan

import (
	"math"

	"mkbundle/runtime/internal/op"
)

const (
	// unlimited stands for unknown free memory, and leaves room to add to it.
	unlimited = math.MaxInt64 / 4
	// maxCourtesy is the most that an automatic choice leaves to other programs
	// on a device, such as the desktop that it drives.
	maxCourtesy = 512 << 20
	// maxReserve is the most that any choice leaves to the driver, which goes on
	// allocating for graphs after the load.
	maxReserve = 128 << 20
)

// budget returns the bytes that a plan may take on the device.
func (p *planner) budget(device int, growing bool) int64 {
	free := p.infos[device].Free
	if free <= 0 {
		free = unlimited
	}
	if growing || !p.options.Layers.explicit {
		free -= min(free/16, maxCourtesy)
	} else {
		free -= min(free/64, maxReserve)
	}
	return min(free, p.ceilings[device])
}

// fits reports whether every device can hold its share. The host's own pages are
// touched only as they are used, so they count only when the pool is growing.
func (p *planner) fits(plan *Plan, growing bool) bool {
	var unified, unifiedState int64
	for gpu := host + 1; gpu < len(plan.Shares); gpu++ {
		share := &plan.Shares[gpu]
		if share.Bytes.Total() > p.budget(gpu, growing) {
			return false
		}
		fromHost := share.Info.FromHost(share.Bytes.Total())
		unified += fromHost
		unifiedState += min(fromHost, share.Bytes.State)
	}
	own := &plan.Shares[host]
	if !growing {
		return unified == 0 || unified+own.Bytes.Scratch <= p.budget(host, false)
	}
	// A unified cache is resident from the start. Counting it twice lets it grow
	// into only half of the spare RAM.
	return unified+unifiedState+own.Bytes.Total()+own.mappedBytes() <= p.budget(host, true)
}

// mappedBytes returns the weights that the device reads from the mapped file at
// every step. The system calls their pages available, but they are not spare.
func (s *Share) mappedBytes() int64 {
	var n int64
	for _, segment := range s.Part.Segments {
		for _, o := range segment.Ops {
			if _, sparse := o.Func.(*op.Embed); sparse {
				continue
			}
			for _, m := range o.Matrices() {
				n += int64(len(m.Data))
			}
		}
	}
	return max(n-s.Bytes.Weights, 0)
}

// retreat lowers a device's ceiling after it failed to allocate its share, and
// reports whether the next plan can be any smaller.
func (p *planner) retreat(plan *Plan, device int) bool {
	size := plan.Shares[device].Bytes.Total()
	if device == host {
		if least, _ := p.options.contexts(); plan.Context == least {
			return false
		}
		p.hostContext = plan.Context / 2
		return true
	}
	// A near miss is the likeliest, but each try may upload many gigabytes, so
	// the steps lengthen: an eighth, a quarter, then halves.
	p.ceilings[device] = max(size-size>>max(3-p.failures, 1)-1, 0)
	p.failures++
	return size > 0
}
