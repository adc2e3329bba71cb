package main

import (
	"sync"
	"sync/atomic"
	"time"

	"mkbundle/runtime/internal/backend/cpu/kernel"
)

// ceilings are what all threads together can do in a second, at the best of several tries.
type ceilings struct {
	kernels string
	// bandwidth is bytes read from memory, and products are multiplications of bytes in registers.
	bandwidth, products float64
}

func measureCeilings(threads int) ceilings {
	set := kernel.Available()[0]
	c := ceilings{kernels: set.Name}
	memory := make([]byte, 2<<30) // far beyond any cache
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	share := len(memory) / threads
	for range 20 {
		c.bandwidth = max(c.bandwidth, rate(threads, func(thread int) int { return read(memory[thread*share:][:share]) }))
		c.products = max(c.products, rate(threads, func(int) (products int) {
			for range 500 {
				products += set.Peak()
			}
			return products
		}))
	}
	return c
}

// rate runs work on every thread, and divides what it reports by the time.
func rate(threads int, work func(thread int) int) float64 {
	var done atomic.Int64
	var workers sync.WaitGroup
	start := time.Now()
	for thread := range threads {
		workers.Go(func() { done.Add(int64(work(thread))) })
	}
	workers.Wait()
	return float64(done.Load()) / time.Since(start).Seconds()
}

// sink keeps the compiler from dropping the reads.
var sink atomic.Uint32

// read fetches every cache line, in four streams, and returns the bytes fetched.
func read(memory []byte) int {
	const line = 64
	// An odd number of lines keeps the streams out of each other's cache sets.
	n := ((len(memory)/4/line - 1) | 1) * line
	a, b, c, d := memory[:n], memory[n:][:n], memory[2*n:][:n], memory[3*n:][:n]
	var sum byte
	for i := 0; i < n; i += line {
		sum += a[i] + b[i] + c[i] + d[i]
	}
	sink.Store(uint32(sum))
	return 4 * n
}
