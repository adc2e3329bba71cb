// Package plan decides which device runs each op of a program, and runs the
// result as one model.
//
// Make is pure: it only asks devices what they accept and what it would cost.
// Load compiles a plan, and plans again with less when an allocation fails.
package plan

import (
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// host is the index of the host among the devices; GPU i has index i+1.
const host = 0

// A Plan is a program divided among devices.
type Plan struct {
	Limits backend.Limits
	// Context is the number of positions in the pool.
	Context int
	// Layers counts the program's blocks and its output.
	Layers int
	// Shares has an entry for the host, then one for each GPU, used or not.
	Shares []Share
	// Exceptions are the ops that do not run where their layer does.
	Exceptions []Exception
	// Stream is nil unless large batches are streamed.
	Stream *Stream

	// steps orders the segments of all shares.
	steps []step
	// whyLayers and whyContext explain those two choices.
	whyLayers, whyContext string
}

// A Share is what one device does.
type Share struct {
	Info backend.Info
	Part backend.Part
	// Layers are in ascending order. The last layer of a program is its output.
	Layers []int
	Bytes  backend.Bytes
}

// Used reports whether the device has any op to run.
func (s *Share) Used() bool { return len(s.Part.Segments) > 0 }

// An Exception is an op that runs apart from its layer.
type Exception struct {
	Op     string
	Device int // an index into Plan.Shares
	Reason string
}

// A step is one segment of one share.
type step struct {
	device, segment int
	// streamed is its number among the stream's segments, or -1.
	streamed int
	pass     int // an index into the program's AllPasses
}

// Make divides the program among the host and the GPUs.
func Make(program *op.Program, hostDevice backend.Device, gpus []backend.Device, o Options) (*Plan, error) {
	p, err := newPlanner(program, hostDevice, gpus, o)
	if err != nil {
		return nil, err
	}
	return p.plan()
}

// GPULayers returns how many layers are on GPUs.
func (p *Plan) GPULayers() int { return p.Layers - len(p.Shares[host].Layers) }

// UsesGPU reports whether any op runs on a GPU.
func (p *Plan) UsesGPU() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return s.device != host })
}

// Backend names the backend in use: a GPU's if one runs any op, else the host's.
func (p *Plan) Backend() string {
	for i := host + 1; i < len(p.Shares); i++ {
		if p.Shares[i].Used() {
			return p.Shares[i].Info.Backend
		}
	}
	return p.Shares[host].Info.Backend
}

// Bytes returns the memory that all devices take together, with a full pool.
func (p *Plan) Bytes() backend.Bytes {
	var sum backend.Bytes
	for _, s := range p.Shares {
		sum.Weights += s.Bytes.Weights
		sum.State += s.Bytes.State
		sum.Scratch += s.Bytes.Scratch
	}
	return sum
}

// cut fills in the steps and parts, given the device of each op, and returns the
// segments of the ops that are marked as streamable.
func (p *Plan) cut(program *op.Program, deviceOf []int, streamable []bool) backend.Part {
	streamed := backend.Part{Streamed: true}
	// lastUse is the index of the last op that reads each value.
	lastUse := make([]int, program.Values())
	definedAt := slices.Repeat([]int{-1}, program.Values())
	for i, o := range program.Ops {
		definedAt[o.Out.ID] = i
		for _, v := range o.In {
			lastUse[v.ID] = i
		}
	}
	passOf := make([]int, len(program.Ops))
	for number, pass := range program.AllPasses() {
		for _, v := range pass.Outputs {
			lastUse[v.ID] = len(program.Ops)
		}
		for i := pass.Start; i < len(passOf); i++ {
			passOf[i] = number
		}
	}

	for start, end := 0, 0; start < len(program.Ops); start = end {
		for end < len(program.Ops) && deviceOf[end] == deviceOf[start] && streamable[end] == streamable[start] && passOf[end] == passOf[start] {
			end++
		}
		segment := backend.Segment{Ops: program.Ops[start:end:end]}
		for _, o := range segment.Ops {
			for _, v := range o.In {
				if definedAt[v.ID] < start && !slices.Contains(segment.In, v) {
					segment.In = append(segment.In, v)
				}
			}
			if lastUse[o.Out.ID] >= end {
				segment.Out = append(segment.Out, o.Out)
			}
		}
		part := &p.Shares[deviceOf[start]].Part
		next := step{deviceOf[start], len(part.Segments), -1, passOf[start]}
		part.Segments = append(part.Segments, segment)
		if streamable[start] {
			next.streamed = len(streamed.Segments)
			streamed.Segments = append(streamed.Segments, segment)
		}
		p.steps = append(p.steps, next)
	}
	return streamed
}
