package driver

import (
	"time"
	"unsafe"

	"mkbundle/internal/quant"
)

// A Device is one GPU with one stream, whatever its API. Copies, launches and replays
// are queued on it in order, each sees what those before it wrote, and all have happened
// once Synchronize returns. Any goroutine may use a device, but only one at a time.
type Device interface {
	Properties() Properties
	Traits() Traits
	// Fork returns the same GPU with a stream of its own, whose work may run beside
	// this one's. It must be closed first.
	Fork() (Device, error)
	// Close releases the device. Its memory and graphs must have been freed.
	Close() error

	// Memory returns how many bytes of the device's own memory are free, and of how many.
	Memory() (free, total int64, err error)
	// ManagedRoom returns the most that AllocateManaged may yet give, if the host has it.
	ManagedRoom() int64
	// Allocate reserves the device's own memory.
	Allocate(bytes int64) (Address, error)
	// AllocateManaged reserves memory that may come out of the host's, for use by the device alone.
	AllocateManaged(bytes int64) (Address, error)
	// Free releases what Allocate or AllocateManaged returned.
	Free(Address) error
	// AllocatePinned reserves host memory for Upload and Download.
	AllocatePinned(bytes int64) ([]byte, error)
	FreePinned([]byte) error

	// Copy queues a copy within the device.
	Copy(to, from Address, bytes int64) error
	// Upload queues a copy from pinned memory, which must not change until Synchronize.
	Upload(to Address, pinned []byte) error
	// Download queues a copy to pinned memory.
	Download(pinned []byte, from Address) error
	// Synchronize waits for all that is queued, and reports a kernel's failure.
	Synchronize() error

	// Kernel finds or makes a kernel, which serves the device's forks too.
	Kernel(Spec) (Kernel, error)
	// Launch queues a kernel. argument points to its one parameter, of that many bytes, which is copied.
	Launch(l Launch, argument unsafe.Pointer, bytes int) error
	// Capture records the launches that record makes, and runs none of them. record
	// must do nothing else with the device, but to ask for kernels.
	Capture(record func() error) (Graph, error)
	// Replay queues a graph's launches.
	Replay(Graph) error
	// FreeGraph releases a graph that is not queued.
	FreeGraph(Graph) error
}

// Traits are what sets one API, with its kernels, apart from another.
type Traits struct {
	// Backend is "cuda", "hip" or "vulkan".
	Backend string
	// Emulated is set if the kernels run on a CPU.
	Emulated bool
	// Graphs is set if Capture can be trusted, and Overlap if graphs keep Launch.Overlap.
	Graphs, Overlap bool
	// Specialized is set if a kernel serves only the Spec that it was made for, which
	// takes a while. Otherwise only the name counts.
	Specialized bool
	// Refines is set if a norm gives the slabs with outliers 16 bits, and so needs an operand of twice the size.
	Refines bool
	// WidestPanel, unless zero, is the most tokens that a product's kernels take at a time.
	WidestPanel int
	// WidestTensorHead is the widest that attention may take on matrix hardware.
	WidestTensorHead int
	// LargestAllocation, unless zero, is the limit on one.
	LargestAllocation int64
	// CarveOutFirst is set if an integrated GPU's allocations fill the firmware's
	// carve-out before they take the host's memory, whatever its size.
	CarveOutFirst bool
	// Submission, unless zero, is how long the GPU may work without a pause. The
	// device keeps to it by Launch.BlockSeconds, but cannot cut a block short.
	Submission time.Duration
}

// Properties describe a GPU.
type Properties struct {
	Name string
	// PCI is the address in lower case, "0000:01:00.0", or empty.
	PCI string
	// Major and Minor are the compute capability.
	Major, Minor int
	Processors   int
	Integrated   bool
	// Total is the size of its own memory in bytes.
	Total int64
}

// An Address is a place in a GPU's memory. The host cannot read it.
type Address uintptr

// A Spec asks for a kernel, and says how it will be launched.
type Spec struct {
	Name    string
	Threads int
	// Types has that of the weights, or those of a cache's keys and values.
	Types [2]quant.Type
}

// A Kernel is a function that a device can launch.
type Kernel uintptr

// A Graph is a recorded series of launches.
type Graph uintptr

// A Launch is a kernel and its geometry.
type Launch struct {
	Kernel  Kernel
	Grid    [3]uint32
	Threads uint32
	// Overlap lets the kernel start before the one ahead of it ends; it must then
	// wait for that one itself.
	Overlap bool
	// BlockSeconds is at most how long a block keeps one of the processors busy.
	BlockSeconds float64
}
