package gpu

import (
	"cmp"
	"context"
)

// A streamed part keeps no matrices on the device. Its segments take turns with two
// landings: while one segment computes from its landing, a second stream copies and
// repacks the next one's weights into the other.

// A fetch is a stack and its place in a landing.
type fetch struct {
	stack
	tiles *buffer
}

// fetch adds a stack to the segment that is being lowered.
func (p *program) fetch(s stack) *buffer {
	if p.fetched == nil {
		p.fetched = make([][]fetch, len(p.part.Segments))
	}
	f := fetch{s, &buffer{bytes: int64(s.count) * s.memberBytes()}}
	p.fetched[len(p.segments)] = append(p.fetched[len(p.segments)], f)
	return f.tiles
}

func (p *program) reserveLandings() {
	for segment, fetches := range p.fetched {
		if segment < len(p.landings) {
			p.landings[segment] = newBuffer(&p.scratch, bufferAlignment)
		}
		landing := p.landings[segment%len(p.landings)]
		landing.bytes = max(landing.bytes, layOut(fetches, 0))
	}
}

// layOut gives the fetches their addresses from start on, and returns their size.
func layOut(fetches []fetch, start address) (bytes int64) {
	for _, f := range fetches {
		f.tiles.address = start + address(bytes)
		bytes += roundUp(f.tiles.bytes, bufferAlignment)
	}
	return bytes
}

// A streamer fills the landings.
type streamer struct {
	*uploader
	fetched [][]fetch
	// held is the segment that is in each landing or on its way there, or -1.
	held [2]int
	// arrived, unless nil, reports on the copy that is under way to landing bound.
	arrived chan error
	bound   int
}

func (p *program) newStreamer() (*streamer, error) {
	for segment, fetches := range p.fetched {
		layOut(fetches, p.landings[segment%len(p.landings)].at())
	}
	fork, err := p.gpu.Fork()
	if err != nil {
		return nil, err
	}
	beside := &device{gpu: fork, traits: p.traits, info: p.info, kernels: p.kernels, pace: p.pace, features: p.features, memory: p.memory}
	u, err := beside.newUploader(p.uploadBytes())
	if err != nil {
		return nil, cmp.Or(err, fork.Close())
	}
	return &streamer{uploader: u, fetched: p.fetched, held: [2]int{-1, -1}}, nil
}

// advance returns once a segment's weights are on the device, with the next one's on
// their way. No segment may be computing.
func (s *streamer) advance(segment int) error {
	if err := s.wait(); err != nil {
		return err
	}
	s.start(segment)
	if err := s.wait(); err != nil {
		return err
	}
	s.start(segment + 1)
	return nil
}

func (s *streamer) start(segment int) {
	s.bound = segment % len(s.held)
	if segment == len(s.fetched) || s.held[s.bound] == segment {
		return
	}
	arrived := make(chan error, 1)
	s.held[s.bound], s.arrived = segment, arrived
	go func() {
		var err error
		for _, f := range s.fetched[segment] {
			if err == nil {
				err = s.stack(context.Background(), f.stack, f.tiles.at())
			}
		}
		arrived <- cmp.Or(err, s.gpu.Synchronize())
	}()
}

func (s *streamer) wait() (err error) {
	if s.arrived != nil {
		err, s.arrived = <-s.arrived, nil
	}
	if err != nil {
		s.held[s.bound] = -1
	}
	return err
}

func (s *streamer) close() error { return cmp.Or(s.wait(), s.uploader.close(), s.gpu.Close()) }
