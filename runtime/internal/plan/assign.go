package plan

import (
	"fmt"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/setting"
)

// assign returns the plan that puts each layer on the device that layout names.
func (p *planner) assign(layout []int, context int) (*Plan, error) {
	plan := &Plan{
		Limits:  p.limits(context),
		Context: context,
		Layers:  len(layout),
		Shares:  make([]Share, len(p.devices)),
	}
	caches := p.placeCaches(layout, plan.Limits)
	deviceOf := make([]int, len(p.program.Ops))
	for i, o := range p.program.Ops {
		home := layerDevice(layout, o)
		at := place{device: home}
		if cache := o.Cache(); cache != nil {
			at = caches[cache]
		} else if home != host {
			at = p.placeOp(home, o, plan.Limits)
		}
		if at.device == host {
			if err := p.devices[host].Check(o, plan.Limits); err != nil {
				return nil, fmt.Errorf("%s cannot run: %w", o.Name, err)
			}
		}
		if at.device != home {
			if at.reason == "" {
				at.reason = "it shares a cache with an earlier layer"
			}
			plan.Exceptions = append(plan.Exceptions, Exception{o.Name, at.device, at.reason})
		}
		deviceOf[i] = at.device
	}
	streamed := plan.cut(p.program, deviceOf, p.streamable(deviceOf, plan.Limits))

	for layer, device := range layout {
		plan.Shares[device].Layers = append(plan.Shares[device].Layers, layer)
	}
	for i := range plan.Shares {
		share := &plan.Shares[i]
		share.Info = p.infos[i]
		if share.Used() {
			share.Bytes = p.devices[i].Size(share.Part, plan.Limits)
		}
	}
	if len(streamed.Segments) > 0 {
		p.addStream(plan, streamed)
	}
	return plan, nil
}

// layerDevice returns the device of the op's layer. What precedes the first
// block stays on the host: an embedding reads a few rows of a large table, which
// costs nothing where the file is mapped.
func layerDevice(layout []int, o op.Op) int {
	if o.Layer < 0 {
		return host
	}
	return layout[o.Layer]
}

// A place is a device and, if that was not the first choice, the reason.
type place struct {
	device int
	reason string
}

// try places the op on a GPU, or on the host if the GPU refuses it.
func (p *planner) try(gpu int, o op.Op, limits backend.Limits) place {
	if err := p.devices[gpu].Check(o, limits); err != nil {
		return place{host, fmt.Sprintf("%s refuses it: %v", p.infos[gpu].Name, err)}
	}
	return place{device: gpu}
}

// placeOp places an op of one of a GPU's layers, unless it has a cache.
func (p *planner) placeOp(gpu int, o op.Op, limits backend.Limits) place {
	if isExperts(o) {
		switch {
		case o.Layer < p.options.HostExperts:
			return place{host, p.options.Names.Of(setting.HostExperts) + " keeps these experts in host memory"}
		case o.Layer < p.evictedExperts:
			return place{host, "the GPU holds more layers without these experts"}
		}
	}
	return p.try(gpu, o, limits)
}

// placeCaches puts each cache with the first op that names it, unless that
// device refuses any of the ops that do.
func (p *planner) placeCaches(layout []int, limits backend.Limits) map[*op.Cache]place {
	places := make(map[*op.Cache]place, len(layout))
	for _, o := range p.program.Ops {
		cache := o.Cache()
		if cache == nil {
			continue
		}
		at, seen := places[cache]
		if !seen {
			at = place{device: layerDevice(layout, o)}
		}
		switch {
		case at.device == host:
		case p.options.HostCache:
			at = place{host, p.options.Names.Of(setting.HostCache) + " keeps the cache in host memory"}
		default:
			at = p.try(at.device, o, limits)
		}
		places[cache] = at
	}
	return places
}
