package cpu

import (
	"context"
	"slices"
	"sync"

	"mkbundle/internal/host"
	"mkbundle/internal/mmap"
)

// preload brings the weights into memory in the background, in the order of their
// use, and returns a function that stops it. Left to page faults, the many streams
// of a product would read a cold file in scattered pieces.
//
// A page stays on the NUMA node that first read it, so each node loads what its workers will decode with.
func (e *executable) preload() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var loading sync.WaitGroup
	for node := range max(len(e.nodes), 1) {
		loading.Go(func() {
			if free := host.AvailableMemory(); free > 0 && e.part.Work().Stored > free {
				return // the end would only push out the beginning
			}
			if e.nodes != nil {
				host.Pin(e.nodes[node])
			}
			const piece = 4 << 20
			for _, data := range e.weightsOf(node, max(len(e.nodes), 1)) {
				for piece := range slices.Chunk(data, piece) {
					if ctx.Err() != nil {
						return
					}
					mmap.Preload(piece)
				}
			}
		})
	}
	return func() { cancel(); loading.Wait() }
}

// weightsOf returns a node's share of the weights.
func (e *executable) weightsOf(node, nodes int) (weights [][]byte) {
	for _, stage := range slices.Concat(e.segments...) {
		if s, ok := stage.stage.(*productStage); ok {
			weights = append(weights, s.weightsOf(node, nodes)...)
			for _, m := range s.banks {
				weights = append(weights, m.Data[len(m.Data)*node/nodes:len(m.Data)*(node+1)/nodes])
			}
		}
	}
	return weights
}

// weightsOf returns the rows that a node's equal run of the tasks reads for one token: a part of each stream.
func (s *productStage) weightsOf(node, nodes int) (weights [][]byte) {
	total := 0
	for _, p := range s.dense {
		total += p.main.weights.Rows
	}
	first, end := total*node/nodes, total*(node+1)/nodes
	for _, p := range s.dense {
		p.tokens = 1
		p.planReads(s.e.kernels)
		rows, spread := p.main.weights.Rows, p.spreadRows()
		from, to := min(max(first, 0), rows), min(max(end, 0), rows)
		add := func(first, end int) {
			if first < end {
				weights = append(weights, p.main.weights.Range(first, end-first).Data)
			}
			if first < end && p.hasUp() {
				weights = append(weights, p.up.weights.Range(first, end-first).Data)
			}
		}
		if from == 0 && to == rows {
			spread = 0 // All of it is one piece.
		}
		for stream := 0; stream < p.streams && spread > 0; stream++ {
			add(stream*p.spread+min(from, spread)/p.streams, stream*p.spread+min(to, spread)/p.streams)
		}
		add(max(from, spread), to)
		first, end = first-rows, end-rows
	}
	return weights
}
