package main

import (
	"sync"
	"sync/atomic"
	"time"

	"mkbundle/runtime/internal/backend/cpu/kernel"
)

// A machine measures what all its threads together can do in a second.
type machine struct {
	threads int
	memory  []byte
}

func newMachine(threads int) *machine {
	m := &machine{threads, make([]byte, 2<<30)} // far beyond any cache
	for i := 0; i < len(m.memory); i += 4096 {
		m.memory[i] = 1
	}
	return m
}

// bandwidth is in bytes read from memory, at the best number of streams.
func (m *machine) bandwidth() (best float64) {
	share := len(m.memory) / m.threads
	for _, streams := range []int{4, 8, 16} {
		best = max(best, m.rate(func(thread int) int { return read(m.memory[thread*share:][:share], streams) }))
	}
	return best
}

// products is in multiplications of bytes that are in registers.
func (m *machine) products(set *kernel.Set) float64 {
	return m.rate(func(int) (products int) {
		for range 500 {
			products += set.Peak()
		}
		return products
	})
}

// rate runs work on every thread, and divides what it reports by the time. It returns the best of five tries.
func (m *machine) rate(work func(thread int) int) (best float64) {
	for range 5 {
		var done atomic.Int64
		var workers sync.WaitGroup
		start := time.Now()
		for thread := range m.threads {
			workers.Go(func() { done.Add(int64(work(thread))) })
		}
		workers.Wait()
		best = max(best, float64(done.Load())/time.Since(start).Seconds())
	}
	return best
}

// sink keeps the compiler from dropping the reads.
var sink atomic.Uint32

// read fetches every cache line, in several streams, and returns the bytes fetched.
func read(memory []byte, streams int) int {
	const line = 64
	// An odd number of lines keeps the streams out of each other's cache sets.
	n := ((len(memory)/streams/line - 1) | 1) * line
	var sum byte
	for i := 0; i < n; i += line {
		for at := i; at < streams*n; at += n {
			sum += memory[at]
		}
	}
	sink.Store(uint32(sum))
	return streams * n
}
