package vulkan

import (
	"cmp"
	"math"

	"mkbundle/internal/gpu/driver"
)

// A piece is a command buffer, and how long it is expected to take.
type piece struct {
	commands handle
	seconds  float64
}

// A tape is commands in pieces, none of which is longer than a submission.
type tape struct {
	pieces []piece
	// recording is set while the last piece takes more commands.
	recording bool
	// slots hold the arguments of its launches.
	slots []driver.Address
	// replayed is the stream's round in which a graph was last queued.
	replayed int64
}

// A stream queues commands, and submits them when it must.
type stream struct {
	device      *logical
	queue       *queue
	pool, fence handle
	// once has the commands since the last Synchronize that are in no graph, and
	// capture is the graph that is being captured, or nil.
	once    tape
	capture *tape
	graphs  map[driver.Graph]*tape
	latest  driver.Graph
	// queued has the pieces to submit, and busy is set when some have been.
	queued []piece
	busy   bool
	round  int64 // counts the calls of Synchronize

	spareCommands []handle
	spareSlots    []driver.Address
	slabs         []driver.Address // that the slots are cut from
}

func (s *stream) open(l *logical, q *queue) (err error) {
	const resettable = 2
	*s = stream{device: l, queue: q, graphs: map[driver.Graph]*tape{}, round: 1}
	if s.pool, err = l.create("CommandPool", pointer(&words{head{kind: 39}, [4]uint32{resettable, l.family}})); err != nil {
		return err
	}
	if s.fence, err = l.create("Fence", pointer(&words{head: head{kind: 8}})); err != nil {
		return err
	}
	return s.addSlots()
}

func (s *stream) close() error {
	err := s.Synchronize()
	for _, slab := range s.slabs {
		s.device.release(s.device.onDevice.remove(uintptr(slab)))
	}
	s.device.destroy("Fence", s.fence)
	s.device.destroy("CommandPool", s.pool)
	return err
}

// extend returns the command buffer in which a tape has room for that much more work.
func (s *stream) extend(t *tape, seconds float64) (handle, error) {
	if !t.recording || t.pieces[len(t.pieces)-1].seconds+seconds > submission.Seconds() {
		if err := s.end(t); err != nil {
			return 0, err
		}
		commands, err := s.begin()
		if err != nil {
			return 0, err
		}
		t.pieces, t.recording = append(t.pieces, piece{commands: commands}), true
	}
	last := &t.pieces[len(t.pieces)-1]
	last.seconds += seconds
	return last.commands, nil
}

func (s *stream) begin() (commands handle, err error) {
	l := s.device
	if n := len(s.spareCommands); n > 0 {
		commands, s.spareCommands = s.spareCommands[n-1], s.spareCommands[:n-1]
	} else if err := l.call("vkAllocateCommandBuffers", l.handle, uintptr(pointer(&struct {
		head
		pool     handle
		_, count uint32
	}{head: head{kind: 40}, pool: s.pool, count: 1})), uintptr(pointer(&commands))); err != nil {
		return 0, err
	}
	return commands, l.call("vkBeginCommandBuffer", commands, uintptr(pointer(&words{head: head{kind: 42}})))
}

// end finishes a tape's last piece, and queues it unless it is a graph's.
func (s *stream) end(t *tape) error {
	if !t.recording {
		return nil
	}
	t.recording = false
	last := t.pieces[len(t.pieces)-1]
	err := s.device.call("vkEndCommandBuffer", last.commands)
	if err == nil && t == &s.once {
		s.queued = append(s.queued, last)
	}
	return err
}

// recycle empties a tape that the GPU has finished with.
func (s *stream) recycle(t *tape) {
	for _, p := range t.pieces {
		s.spareCommands = append(s.spareCommands, p.commands)
	}
	s.spareSlots = append(s.spareSlots, t.slots...)
	t.pieces, t.slots = t.pieces[:0], t.slots[:0]
}

// flush submits what is queued, and has the fence signalled after it unless that is null.
// Each submission is a call of its own, since a driver may merge those of one call.
func (s *stream) flush(fence handle) error {
	if err := s.end(&s.once); err != nil {
		return err
	}
	queued := s.queued
	s.queued = s.queued[:0]
	for {
		var commands []handle
		for seconds := 0.0; len(queued) > 0 && (commands == nil || seconds+queued[0].seconds <= submission.Seconds()); queued = queued[1:] {
			commands, seconds = append(commands, queued[0].commands), seconds+queued[0].seconds
		}
		if len(queued) == 0 {
			return s.submit(commands, fence)
		}
		if err := s.submit(commands, 0); err != nil {
			return err
		}
	}
}

func (s *stream) submit(commands []handle, fence handle) error {
	info := struct {
		head
		_        [3]uintptr
		count    uint32
		commands *handle
		_        [2]uintptr
	}{head: head{kind: 4}, count: uint32(len(commands))}
	if commands != nil {
		info.commands = &commands[0]
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	s.busy = true
	return s.device.call("vkQueueSubmit", s.queue.handle, 1, uintptr(pointer(&info)), fence)
}

// Synchronize submits what is queued, and waits for it.
func (s *stream) Synchronize() error {
	if !s.busy && !s.once.recording && len(s.queued) == 0 {
		return nil
	}
	l, fences := s.device, &[1]handle{s.fence}
	if err := s.flush(s.fence); err != nil {
		return err
	}
	if err := l.call("vkWaitForFences", l.handle, 1, uintptr(pointer(fences)), 1, math.MaxUint64); err != nil {
		return err
	}
	s.recycle(&s.once)
	s.busy = false
	s.round++
	return l.call("vkResetFences", l.handle, 1, uintptr(pointer(fences)))
}

// Capture records launches in command buffers that can be submitted again and again.
func (s *stream) Capture(record func() error) (driver.Graph, error) {
	t := &tape{}
	s.capture = t
	failure := record()
	s.capture = nil
	if err := s.end(t); failure != nil || err != nil {
		s.recycle(t)
		return 0, cmp.Or(failure, err)
	}
	s.latest++
	s.graphs[s.latest] = t
	return s.latest, nil
}

// Replay queues a graph.
func (s *stream) Replay(g driver.Graph) error {
	t := s.graphs[g]
	// A command buffer cannot be pending twice.
	if t.replayed == s.round {
		if err := s.Synchronize(); err != nil {
			return err
		}
	}
	if err := s.end(&s.once); err != nil {
		return err
	}
	t.replayed, s.queued = s.round, append(s.queued, t.pieces...)
	return nil
}

// FreeGraph keeps the graph's command buffers for other uses.
func (s *stream) FreeGraph(g driver.Graph) error {
	s.recycle(s.graphs[g])
	delete(s.graphs, g)
	return nil
}
