package cpu

import (
	"context"
	"slices"

	"mkbundle/internal/host"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// preload brings a part's weights into memory in the background, in the order of
// their use, and returns a function that stops it. Left to page faults, the many
// streams of a product would read a cold file in scattered pieces.
func preload(part backend.Part) (stop func()) {
	var weights [][]byte
	total := int64(0)
	for _, segment := range part.Segments {
		for _, o := range segment.Ops {
			if _, fewRows := o.Func.(*op.Embed); fewRows {
				continue
			}
			for _, m := range o.Matrices() {
				weights, total = append(weights, m.Data), total+int64(len(m.Data))
			}
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if free := host.AvailableMemory(); free > 0 && total > free {
			return // the end would only push out the beginning
		}
		const piece = 4 << 20
		for _, data := range weights {
			for piece := range slices.Chunk(data, piece) {
				if ctx.Err() != nil {
					return
				}
				mmap.Preload(piece)
			}
		}
	}()
	return func() { cancel(); <-done }
}
