package vulkan

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"mkbundle/internal/gpu/driver"
)

// Bits of VkMemoryPropertyFlags. Higher ones mark types for special uses.
const (
	deviceLocal = 1 << iota
	hostVisible
	hostCoherent
	hostCached
	special
)

// memoryProperties is VkPhysicalDeviceMemoryProperties2.
type memoryProperties struct {
	head
	typeCount uint32
	types     [32]struct{ flags, heap uint32 }
	heapCount uint32
	heaps     [16]struct {
		size  uint64
		flags uint32
	}
}

// heaps are those that serve Allocate and AllocateManaged: the largest that is
// local to the device, and the largest that is not, or -1. RADV divides an
// integrated GPU's memory between the two.
type heaps struct {
	memoryProperties
	own, host int
}

func (g *GPU) readHeaps() heaps {
	h := heaps{memoryProperties{head: head{kind: 1000059006}}, -1, -1}
	g.do("vkGetPhysicalDeviceMemoryProperties2", g.physical, uintptr(pointer(&h.memoryProperties)))
	for i, heap := range h.heaps[:h.heapCount] {
		largest := &h.host
		if heap.flags&deviceLocal != 0 {
			largest = &h.own
		}
		if *largest < 0 || heap.size > h.heaps[*largest].size {
			*largest = i
		}
	}
	return h
}

// choose returns a memory type among the allowed, or -1. It is in the heap, unless
// that is negative, has the needed flags, and differs least from the wished ones.
func (h *heaps) choose(allowed uint32, heap int, needed, wished uint32) int {
	best, fewest := -1, 0
	for i, t := range h.types[:h.typeCount] {
		if allowed>>i&1 == 0 || heap >= 0 && int(t.heap) != heap || t.flags&needed != needed || t.flags >= special {
			continue
		}
		if differences := bits.OnesCount32(t.flags ^ wished); best < 0 || differences < fewest {
			best, fewest = i, differences
		}
	}
	return best
}

// budget returns the free and the total bytes of a heap. Where the driver keeps no
// budget, all count as free.
func (g *GPU) budget(heap int) (free, total int64) {
	if heap < 0 {
		return 0, 0
	}
	total = int64(g.heaps.heaps[heap].size)
	if !g.has(budgetExtension) {
		return total, total
	}
	memory, budgets := memoryProperties{head: head{kind: 1000059006}}, struct {
		head
		allowed, used [16]int64
	}{head: head{kind: 1000237000}}
	g.do("vkGetPhysicalDeviceMemoryProperties2", g.physical, uintptr(chain(&memory.head, &budgets.head)))
	return max(min(budgets.allowed[heap], total)-budgets.used[heap], 0), total
}

// OwnHeapIsCarveOut reports whether an integrated GPU's own heap is what the firmware
// keeps for it. So it is with AMD's own drivers.
func (g *GPU) OwnHeapIsCarveOut() bool { return g.Integrated && (g.driverID == 1 || g.driverID == 2) }

// Memory reports on the device's own heap.
func (d *Device) Memory() (free, total int64, err error) {
	free, total = d.budget(d.heaps.own)
	return free, total, nil
}

// ManagedRoom returns the free bytes of the heap in the host's memory.
func (d *Device) ManagedRoom() int64 {
	free, _ := d.budget(d.heaps.host)
	return free
}

// An allocation is a buffer with memory of its own.
type allocation struct {
	buffer, memory handle
	// start is the device's address, or for pinned memory the host's.
	start uintptr
	bytes int64
}

// allocations are sorted by start, since a copy takes buffers and not addresses.
type allocations struct {
	mutex sync.Mutex
	list  []allocation
}

func (s *allocations) search(address uintptr) (int, bool) {
	return slices.BinarySearchFunc(s.list, address, func(a allocation, address uintptr) int { return cmp.Compare(a.start, address) })
}

func (s *allocations) add(a allocation) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	i, _ := s.search(a.start)
	s.list = slices.Insert(s.list, i, a)
}

// remove returns a zero allocation if none starts there.
func (s *allocations) remove(start uintptr) (a allocation) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if i, found := s.search(start); found {
		a = s.list[i]
		s.list = slices.Delete(s.list, i, i+1)
	}
	return a
}

// A place is an offset in a buffer.
type place struct {
	buffer handle
	offset int64
}

// find returns where some bytes lie.
func (s *allocations) find(address uintptr, bytes int64) (place, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	i, found := s.search(address)
	if !found {
		i--
	}
	if i < 0 || int64(address-s.list[i].start)+bytes > s.list[i].bytes {
		return place{}, fmt.Errorf("no allocation holds the %d bytes at %#x", bytes, address)
	}
	return place{s.list[i].buffer, int64(address - s.list[i].start)}, nil
}

// allocate takes its last arguments as heaps.choose does.
func (l *logical) allocate(bytes int64, heap int, needed, wished uint32) (a allocation, err error) {
	const copiesStorageAndAddress, withAddress = 0x1 | 0x2 | 0x20 | 0x20000, 2
	refusal := &driver.Error{Call: "vkAllocateMemory", Code: -2, Text: "the device has no such memory, or not in one piece"}
	if a.bytes = max(bytes, 1); bytes > l.largestAllocation {
		return a, refusal
	}
	a.buffer, err = l.create("Buffer", pointer(&struct {
		head
		_        uint32
		bytes    int64
		usage, _ uint32
		_        [2]uintptr
	}{head: head{kind: 12}, bytes: a.bytes, usage: copiesStorageAndAddress}))
	if err != nil {
		return a, err
	}
	var needs struct {
		bytes, _ int64
		types    uint32
	}
	l.do("vkGetBufferMemoryRequirements", l.handle, a.buffer, uintptr(pointer(&needs)))
	memoryType := l.heaps.choose(needs.types, heap, needed, wished)
	flags, info := words{head{kind: 1000060000}, [4]uint32{withAddress}}, struct {
		head
		bytes      int64
		memoryType uint32
	}{head{kind: 5}, needs.bytes, uint32(memoryType)}
	var memory handle
	if err = refusal; memoryType >= 0 {
		err = l.call("vkAllocateMemory", l.handle, uintptr(chain(&info.head, &flags.head)), 0, uintptr(pointer(&memory)))
	}
	if err == nil {
		a.memory = memory
		err = l.call("vkBindBufferMemory", l.handle, a.buffer, a.memory, 0)
	}
	if err != nil {
		l.release(a)
	}
	return a, err
}

func (l *logical) release(a allocation) {
	l.destroy("Buffer", a.buffer)
	l.do("vkFreeMemory", l.handle, a.memory, 0)
}

func (l *logical) allocateIn(heap int, bytes int64, wished uint32) (driver.Address, error) {
	a, err := l.allocate(bytes, heap, 0, wished)
	if err != nil {
		return 0, err
	}
	a.start = l.do("vkGetBufferDeviceAddress", l.handle, uintptr(pointer(&struct {
		head
		buffer handle
	}{head{kind: 1000244001}, a.buffer})))
	l.onDevice.add(a)
	return driver.Address(a.start), nil
}

// Allocate reserves memory in the device's own heap.
func (l *logical) Allocate(bytes int64) (driver.Address, error) {
	return l.allocateIn(l.heaps.own, bytes, deviceLocal)
}

// AllocateManaged reserves memory in the other heap. It avoids types that the host
// caches, which a GPU must snoop.
func (l *logical) AllocateManaged(bytes int64) (driver.Address, error) {
	if l.heaps.host < 0 {
		return 0, &driver.Error{Call: "vkAllocateMemory", Code: -2, Text: "the device has only one heap"}
	}
	return l.allocateIn(l.heaps.host, bytes, 0)
}

// Free waits for the stream, which may still use the memory.
func (d *Device) Free(a driver.Address) error {
	defer func() { d.release(d.onDevice.remove(uintptr(a))) }()
	return d.Synchronize()
}

// AllocatePinned reserves mapped memory, cached if the device has such.
func (d *Device) AllocatePinned(bytes int64) ([]byte, error) {
	a, err := d.allocate(bytes, -1, hostVisible|hostCoherent|hostCached, hostVisible|hostCoherent|hostCached)
	if err != nil {
		a, err = d.allocate(bytes, -1, hostVisible|hostCoherent, hostVisible|hostCoherent)
	}
	if err != nil {
		return nil, err
	}
	var mapped *byte
	if err := d.call("vkMapMemory", d.handle, a.memory, 0, uintptr(a.bytes), 0, uintptr(pointer(&mapped))); err != nil {
		d.release(a)
		return nil, err
	}
	a.start = uintptr(pointer(mapped))
	d.onHost.add(a)
	return unsafe.Slice(mapped, bytes), nil
}

// FreePinned waits as Free does.
func (d *Device) FreePinned(pinned []byte) error {
	defer func() { d.release(d.onHost.remove(startOf(pinned))) }()
	return d.Synchronize()
}

func startOf(pinned []byte) uintptr { return uintptr(pointer(unsafe.SliceData(pinned))) }
