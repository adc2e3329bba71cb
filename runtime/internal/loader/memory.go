package loader

import (
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/plan"
)

// A Room bounds a model that shares its devices. The zero value bounds nothing.
type Room struct {
	// Host, unless zero, is the most memory of the host that the model may plan with.
	Host int64
	// Own is what the model needs at its shortest context, and Others what other
	// models may come to need. On each device they are left that, or if
	// it is more than can be spared, half of what can.
	Own, Others int64
}

// limited is a device that claims less free memory than it has.
type limited struct {
	backend.Device
	room   Room
	isHost bool
}

func (l limited) Info() backend.Info {
	info := l.Device.Info()
	if limit := l.room.Host; l.isHost && limit > 0 && (info.Free == 0 || info.Free > limit) {
		info.Free = limit
	}
	if spare := max(info.Free-l.room.Own, 0); l.room.Others <= spare {
		info.Free -= l.room.Others
	} else {
		info.Free -= spare / 2
	}
	info.Dedicated = min(info.Dedicated, info.Free)
	return info
}

// within returns the devices as a model with that room may see them.
func (d *Devices) within(room Room) (host backend.Device, gpus []backend.Device) {
	for _, gpu := range d.GPUs.Devices {
		gpus = append(gpus, limited{gpu, room, false})
	}
	return limited{d.Host, room, true}, gpus
}

// lessTable takes the table of token embeddings off the host's part. A plan leaves it out, and HostBytes does not.
func (h *Header) lessTable(room Room) Room {
	for _, o := range h.Graph.Program.Ops {
		if _, isTable := o.Func.(*op.Embed); isTable && room.Host > 0 {
			for _, m := range o.Matrices() {
				room.Host = max(room.Host-int64(len(m.Data)), 1)
				room.Own = max(room.Own-int64(len(m.Data)), 1)
			}
		}
	}
	return room
}

// Smallest returns the plan with the shortest context that the configuration allows, on the host alone.
func (h *Header) Smallest(d *Devices) (*plan.Plan, error) {
	host, _ := d.within(Room{Host: 1})
	return plan.Make(h.Graph.Program, host, nil, h.shape)
}

// HostBytes returns the most memory of the host that the model takes under a
// plan: its caches when full, and the weights that it reads from the mapped file.
func (h *Header) HostBytes(p *plan.Plan) int64 {
	bytes, mapped := p.Shares[0].Bytes.Total(), h.Graph.Bytes+int64(len(h.Config.Draft))
	for _, gpu := range p.Shares[1:] {
		bytes += gpu.Info.FromHost(gpu.Bytes.Total())
		mapped -= gpu.Bytes.Weights
	}
	return bytes + max(mapped, 0) + h.projectorBytes()
}

// Context returns the longest sequence that the model takes under a plan.
func (h *Header) Context(p *plan.Plan) int {
	if h.engine.Context > 0 {
		return h.engine.Context
	}
	if h.Graph.LearnedPositions {
		return min(p.Context, h.Graph.TrainedContext)
	}
	return p.Context
}
