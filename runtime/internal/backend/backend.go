// Package backend is the contract between the engine and the devices that run
// its programs. docs/development/backends.md explains it, package ref defines each op, and
// package backendtest checks a device against both.
package backend

import (
	"context"
	"errors"
	"io"
	"slices"

	"mkbundle/runtime/internal/op"
)

// A Device compiles its share of a program and owns all the memory for it. Only
// rows of float32 cross its boundary.
type Device interface {
	Info() Info

	// Check returns nil as a promise that Compile accepts the op, which is
	// valid, under these limits. An error says why not.
	Check(op.Op, Limits) error

	// Size reports the most memory that Compile and Run take for the part. It
	// reserves nothing, and is quick enough to call in a search.
	Size(Part, Limits) Bytes

	// Compile prepares a part whose ops have all passed Check. When memory runs
	// out it frees what it took and returns an error that wraps ErrOutOfMemory.
	// The weights stay readable until the executable is closed.
	Compile(context.Context, Part, Limits) (Executable, error)

	// Close releases the device, after its executables have been closed.
	Close() error
}

// An Executable is a compiled part. One goroutine at a time may call it.
type Executable interface {
	// Run computes one segment for a batch. in and out hold a slice for each
	// value of the segment's In and Out, of exactly Batch.RowsOf(v) * v.Width
	// floats. Run leaves in unchanged and keeps no reference to its arguments.
	// What CheckRun refuses is an error, and changes no state.
	//
	// Nothing but caches and states lasts from one call to the next.
	Run(segment int, b *Batch, in, out [][]float32) error

	// Save writes one page or slot of each of the part's members of a group, in
	// a private format that Load restores into any page or slot of an executable
	// of the same part and kind of device. Load reads exactly what Save wrote.
	Save(StateRef, io.Writer) error
	Load(StateRef, io.Reader) error

	Close() error
}

// ErrOutOfMemory marks a failed allocation, after which a smaller plan may work.
var ErrOutOfMemory = errors.New("out of memory")

// Info describes a device.
type Info struct {
	// Backend is "ref", "cpu", "cuda", "hip" or "vulkan".
	Backend string
	// Name is for people: "AVX2, 8 threads" or "NVIDIA H100".
	Name string
	// Free is the number of bytes that a plan may use, or zero if unknown.
	Free int64
	// Unified is set when a GPU's allocations come out of the host's memory, once
	// they have filled the Dedicated bytes of Free that are its own.
	Unified   bool
	Dedicated int64
	// Measured is how a GPU compares with the host, or zero if it was not timed.
	Measured Measured
}

// FromHost returns how many of the bytes that the device allocates take the host's memory.
func (i Info) FromHost(bytes int64) int64 {
	if !i.Unified {
		return 0
	}
	return max(bytes-i.Dedicated, 0)
}

// Limits bound every batch that an executable will see.
type Limits struct {
	Rows    int // tokens in a batch
	Outputs int // tokens in a batch that want logits
	Spans   int // sequences in a batch
	Pages   int // pages in each cache, and so the longest sequence

	// Window is the program's, and WindowPages the pages in each cache of the
	// sliding group. Both are zero without such caches.
	Window, WindowPages int
	// Slots is the number of slots in each recurrent state, or zero without any.
	Slots int
	// Snapshots bounds those of all the spans of a batch.
	Snapshots int
}

// RowsOf returns the most rows that v can have.
func (l Limits) RowsOf(v op.Value) int {
	if v.Selected {
		return l.Outputs
	}
	return l.Rows
}

// PagesOf returns the number of pages in a cache.
func (l Limits) PagesOf(c *op.Cache) int {
	if c.Window > 0 {
		return l.WindowPages
	}
	return l.Pages
}

// WindowPagesInUse returns the most window pages that one batch can refer to.
// Each span sees a window and its own rows, and may begin and end inside a page.
func (l Limits) WindowPagesInUse() int {
	return min(l.Pages, l.Spans*(PagesFor(l.Window)+2)+PagesFor(l.Rows))
}

// SlotsInUse returns the most slots that one batch can refer to.
func (l Limits) SlotsInUse() int { return 2*l.Spans + l.Snapshots }

// A Part is one device's share of a program, in program order.
type Part struct {
	Segments []Segment
	// Streamed lets a device leave the matrices in the host's memory, and fetch a
	// segment's each time it runs. Segments then tend to run in order.
	Streamed bool
}

// Caches lists the caches that the part's ops name, each once, in order.
func (p Part) Caches() []*op.Cache {
	var caches []*op.Cache
	for _, segment := range p.Segments {
		for _, o := range segment.Ops {
			if c := o.Cache(); c != nil && !slices.Contains(caches, c) {
				caches = append(caches, c)
			}
		}
	}
	return caches
}

// States lists the recurrent states of the part's ops, in order.
func (p Part) States() []*op.State {
	var states []*op.State
	for _, segment := range p.Segments {
		for _, o := range segment.Ops {
			if s := o.State(); s != nil {
				states = append(states, s)
			}
		}
	}
	return states
}

// A Segment is a run of consecutive ops. In lists the values that it reads but
// does not define, and Out those that are needed after it.
type Segment struct {
	Ops     []op.Op
	In, Out []op.Value
}

// Bytes is an amount of memory, by purpose.
type Bytes struct {
	// Weights counts copies only: it is zero for a device that reads the mapped file.
	Weights int64
	// State is the caches and recurrent states, with every page and slot in use.
	State   int64
	Scratch int64
}

// Total returns the sum over all purposes.
func (b Bytes) Total() int64 { return b.Weights + b.State + b.Scratch }

// A StateRef names a piece of an executable's state.
type StateRef struct {
	Group Group
	// Page is the number of a page or, in the group Recurrent, of a slot.
	Page int32
}

// A Group is a kind of state with a numbering of its own.
type Group int

// The groups are the caches that keep every position, those that keep a window, and recurrent states.
const (
	Full Group = iota
	Sliding
	Recurrent
)

// GroupOf returns the group that a cache belongs to.
func GroupOf(c *op.Cache) Group {
	if c.Window > 0 {
		return Sliding
	}
	return Full
}
