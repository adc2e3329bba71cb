package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/setting"
)

const (
	// baseContext is what an automatic plan makes room for before it places
	// layers. Only memory that no layer wants goes to a longer context.
	baseContext = 8192
	// maxContext keeps positions exact in float32, as Rope needs them.
	maxContext  = 1 << 24
	defaultRows = 512
	// Beyond what a batch can use, these many windows and slots are for
	// checkpoints. So is all that belongs to spans which are not in use.
	spareWindows, spareSlots = 2, 4
)

// Options are the wishes that a plan follows. The zero value is a good default.
type Options struct {
	// Context is the number of positions in the pool that all sequences share.
	// Zero picks as many as fit, up to TrainedContext.
	Context        int
	TrainedContext int
	// Rows, Outputs and Spans become backend.Limits. Zero means 512 rows, one
	// span, and one output for each span.
	Rows, Outputs, Spans int

	Placement
}

// Placement says how to use the GPUs.
type Placement struct {
	Layers Layers
	// HostCache keeps the caches, and so attention, on the host.
	HostCache bool
	// HostExperts keeps the experts of that many first blocks on the host.
	HostExperts int
	// MainGPU is the index of the GPU that is filled first.
	MainGPU int
	// Split, unless empty, gives each GPU's share of the layers.
	Split Split
	// NoStreaming leaves the host's weights to the host, also in large batches.
	NoStreaming bool

	// Names are what explanations and errors call these settings, and the context.
	Names setting.Names
}

// Layers says how many layers may go to GPUs. As in llama.cpp,
// the output counts as a layer and goes first, then the blocks from the last one
// down. No value places more than fits. The zero value is "auto", which also
// leaves some memory to other programs.
type Layers struct {
	explicit bool
	count    int
}

// AtMost returns the Layers that allow n layers.
func AtMost(n int) Layers { return Layers{explicit: true, count: n} }

// None reports whether the GPUs are to be left alone.
func (l Layers) None() bool { return l.explicit && l.count == 0 }

// Wanted reports whether the user asked for layers on a GPU.
func (l Layers) Wanted() bool { return l.count > 0 }

// Limit returns the most layers that are allowed, unless the value is "auto".
func (l Layers) Limit() (n int, explicit bool) { return l.count, l.explicit }

// Split has a proportion for each GPU, in order.
type Split []float64

func (s Split) String() string {
	fields := make([]string, len(s))
	for i, share := range s {
		fields[i] = strconv.FormatFloat(share, 'g', -1, 64)
	}
	return strings.Join(fields, ",")
}

// Check reports a wish that names a GPU beyond the given number. Without GPUs
// all wishes are moot, so that one command line serves on every machine.
func (p Placement) Check(gpus int) error {
	switch {
	case gpus == 0:
		return nil
	case p.MainGPU < 0 || p.MainGPU >= gpus:
		return fmt.Errorf("%s %d: the usable GPUs are numbered from 0 to %d", p.Names.Of(setting.MainGPU), p.MainGPU, gpus-1)
	case len(p.Split) > gpus && slices.Max(p.Split[gpus:]) > 0:
		return fmt.Errorf("%s %s: has %d shares, but the usable GPUs are numbered from 0 to %d",
			p.Names.Of(setting.Split), p.Split, len(p.Split), gpus-1)
	}
	return nil
}

// contexts returns the smallest and the largest pool that the options allow.
func (o Options) contexts() (least, most int) {
	if o.Context > 0 {
		return o.Context, o.Context
	}
	most = min(cmp.Or(o.TrainedContext, baseContext), maxContext)
	return min(most, baseContext), most
}

func (o Options) check(gpus int) error {
	if o.Context < 0 || o.Context > maxContext {
		return fmt.Errorf("a context of %d tokens is outside the limit of %d; choose another with %s",
			o.Context, maxContext, o.Names.Of(setting.Context))
	}
	if min(o.TrainedContext, o.Rows, o.Outputs, o.Spans) < 0 {
		return errors.New("the trained context and the limits of a batch cannot be negative")
	}
	return o.Check(gpus)
}

// limits returns the limits for a pool of that many positions.
func (p *planner) limits(context int) backend.Limits {
	o := &p.options
	pages := backend.PagesFor(context)
	rows := min(cmp.Or(o.Rows, defaultRows), pages*backend.PageTokens)
	spans := min(cmp.Or(o.Spans, 1), rows)
	l := backend.Limits{Rows: rows, Outputs: min(cmp.Or(o.Outputs, spans), rows), Spans: spans, Pages: pages}
	if l.Window = p.program.Window(); l.Window > 0 {
		l.WindowPages = min(pages, l.WindowPagesInUse()+spareWindows*(backend.PagesFor(l.Window)+1))
	}
	if p.program.IsRecurrent() {
		if p.program.Passes != nil { // Only a drafter guesses often enough to repay their memory.
			l.Snapshots = backend.MaxSnapshots
		}
		l.Slots = l.SlotsInUse() + spareSlots
	}
	return l
}
