package plan

import (
	"fmt"
	"slices"
	"sort"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/setting"
)

// A planner searches for the best plan within the devices' budgets.
type planner struct {
	program *op.Program
	options Options
	devices []backend.Device
	infos   []backend.Info
	// ceilings bound each device below what it claims to have free. They come
	// down when its allocations fail.
	ceilings []int64
	failures int
	// hostContext bounds the pool's growth likewise, when the host's fail.
	hostContext int
	// evictedExperts is how many first blocks leave their experts on the host, to make room.
	evictedExperts int
	// streaming is set while the search leaves room for a Stream.
	streaming bool
}

func newPlanner(program *op.Program, hostDevice backend.Device, gpus []backend.Device, o Options) (*planner, error) {
	if err := o.check(len(gpus)); err != nil {
		return nil, err
	}
	p := &planner{program: program, options: o, hostContext: maxContext, devices: append([]backend.Device{hostDevice}, gpus...)}
	for _, device := range p.devices {
		p.infos = append(p.infos, device.Info())
		p.ceilings = append(p.ceilings, unlimited)
	}
	return p, nil
}

func (p *planner) plan() (*Plan, error) {
	p.streaming = false
	plan, err := p.search()
	if err != nil || !p.mayStream(plan) {
		return plan, err
	}
	p.streaming = true
	streamed, err := p.search()
	if err == nil && streamed.Stream != nil && streamed.UsesGPU() && p.turn(streamed) < p.turn(plan) {
		return streamed, nil
	}
	return plan, err
}

func (p *planner) search() (*Plan, error) {
	least, most := p.options.contexts()
	layout, why := p.layoutWithExperts(least)
	plan, err := p.grow(layout, least, most)
	if err != nil {
		return nil, err
	}
	plan = p.shrink(layout, plan)
	plan.whyLayers = why
	return plan, nil
}

// shrink halves a context that the user did not choose, if filling it would take
// more than the host has. It then leaves half of that to the rest of the process.
func (p *planner) shrink(layout []int, plan *Plan) *Plan {
	const shortest = 512
	if p.options.Context > 0 || plan.hostBytes() <= p.budget(host, true) {
		return plan
	}
	for plan.Context/2 >= shortest && plan.hostBytes() > p.budget(host, true)/2 {
		shorter, err := p.assign(layout, plan.Context/2)
		if err != nil || shorter.Shares[host].Bytes.State >= plan.Shares[host].Bytes.State {
			break
		}
		plan = shorter
		plan.whyContext = fmt.Sprintf("%s; %s asks for more", memoryIsShort, p.options.Names.Of(setting.Context))
	}
	return plan
}

// layoutWithExperts is layout, but gives up experts before whole layers: they
// are most of the weights, and a token reads only a few of them.
func (p *planner) layoutWithExperts(context int) (layout []int, why string) {
	placedWithout := func(evicted int) int {
		p.evictedExperts = evicted
		layout, why = p.layout(context)
		return len(layout) - count(layout, host)
	}
	if placedWithout(0) == p.program.Layers+1 || len(p.devices) == 1 || !slices.ContainsFunc(p.program.Ops, isExperts) {
		return layout, why
	}
	most := placedWithout(p.program.Layers)
	placedWithout(sort.Search(p.program.Layers, func(evicted int) bool { return placedWithout(evicted) >= most }))
	return layout, why
}

func isExperts(o op.Op) bool {
	_, experts := o.Func.(*op.Experts)
	return experts
}

// layout chooses a device for each layer, and says why any stay on the host.
func (p *planner) layout(context int) (layout []int, why string) {
	layout = make([]int, p.program.Layers+1)
	if len(p.devices) == 1 {
		return layout, ""
	}
	wanted := len(layout)
	if l := p.options.Layers; l.explicit && l.count < wanted {
		wanted, why = l.count, fmt.Sprintf("%s %d allows no more", p.options.Names.Of(setting.GPULayers), l.count)
	}
	fits := func(layout []int) bool {
		plan, err := p.assign(layout, context)
		return err == nil && p.fits(plan, false)
	}
	if shares := p.options.Split; len(shares) > 0 {
		n := largest(wanted, func(n int) bool { return fits(p.spread(n, shares)) })
		layout = p.spread(n, shares)
	} else {
		layout = p.choose(wanted, fits)
	}
	if count(layout, host) > len(layout)-wanted {
		why = "no more fit in GPU memory"
		if p.failures > 0 {
			why = "the GPU ran out of memory with more"
		}
	}
	return layout, why
}

// choose lays out up to wanted layers when the user gave no proportions.
func (p *planner) choose(wanted int, fits func([]int) bool) []int {
	// One GPU is the quickest, since rows cross between GPUs through the host.
	main := p.mainGPU()
	layout := p.fill(make([]int, p.program.Layers+1), main, wanted, fits)
	if count(layout, main) == wanted || len(p.devices) == 2 {
		return layout
	}
	// Spreading evenly leaves each GPU room for the pool to grow.
	var free []float64
	for gpu := host + 1; gpu < len(p.devices); gpu++ {
		free = append(free, float64(p.budget(gpu, false)))
	}
	if even := p.spread(wanted, free); fits(even) {
		return even
	}
	for gpu := len(p.devices) - 1; gpu > host; gpu-- {
		if gpu != main {
			layout = p.fill(layout, gpu, wanted, fits)
		}
	}
	return layout
}

// fill moves the host's last layers to the GPU for as long as they fit, until
// wanted layers are on GPUs in all.
func (p *planner) fill(layout []int, gpu, wanted int, fits func([]int) bool) []int {
	end := count(layout, host)
	with := func(n int) []int {
		next := slices.Clone(layout)
		for layer := end - n; layer < end; layer++ {
			next[layer] = gpu
		}
		return next
	}
	return with(largest(wanted-(len(layout)-end), func(n int) bool { return fits(with(n)) }))
}

// spread gives the last n layers to the GPUs in order, in proportion to shares.
func (p *planner) spread(n int, shares []float64) []int {
	layout := make([]int, p.program.Layers+1)
	var total, sum float64
	for _, share := range shares {
		total += share
	}
	first, placed := len(layout)-n, 0
	for gpu, share := range shares {
		sum += share
		// A layer goes to the GPU whose share covers its middle.
		for ; placed < n && (float64(placed)+0.5)*total < sum*float64(n); placed++ {
			layout[first+placed] = gpu + 1
		}
	}
	return layout
}

// grow returns the plan with the longest context from least to most that spare
// memory holds. The least is never refused: the layout was chosen to fit it, and
// on the host it is for shrink to cut.
func (p *planner) grow(layout []int, least, most int) (*Plan, error) {
	base, err := p.assign(layout, least)
	if err != nil {
		return nil, err
	}
	if base.whyContext = "the length that the model was trained on"; p.options.Context > 0 {
		base.whyContext = "as " + p.options.Names.Of(setting.Context) + " asks"
	}
	if most == least {
		return base, nil
	}
	best := base
	fits := func(context int) bool {
		if context > p.hostContext {
			return false
		}
		plan, err := p.assign(layout, context)
		if err != nil || len(plan.Exceptions) > len(base.Exceptions) || !p.fits(plan, true) {
			return false
		}
		best = plan
		return true
	}
	if fits(most) {
		best.whyContext = base.whyContext
		return best, nil
	}
	// Sizing a part is the costly step, so the search is coarse.
	stride := max(1024, backend.PagesFor((most-least)/32)*backend.PageTokens)
	largest((most-least-1)/stride, func(n int) bool { return fits(least + n*stride) })
	best.whyContext = fmt.Sprintf("what spare memory holds of the trained %d; %s asks for more", most, p.options.Names.Of(setting.Context))
	return best, nil
}

// largest returns the largest n from 1 to limit that is good, or 0. It takes all
// numbers below a good one to be good, and the last good one that it tries is
// the one that it returns.
func largest(limit int, good func(n int) bool) int {
	if limit <= 0 || good(limit) {
		return max(limit, 0)
	}
	return sort.Search(limit-1, func(i int) bool { return !good(i + 1) })
}

func count(layout []int, device int) int {
	n := 0
	for _, d := range layout {
		if d == device {
			n++
		}
	}
	return n
}
