package plan

import (
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/units"
	"mkbundle/runtime/internal/backend"
)

// Summary says in one line where the model runs.
func (p *Plan) Summary() string {
	own := p.Shares[host].Info
	var gpus []string
	for _, s := range p.Shares[host+1:] {
		if !s.Used() {
			continue
		}
		layers := fmt.Sprintf("%d of %d layers", len(s.Layers), p.Layers)
		if len(s.Layers) == p.Layers {
			layers = fmt.Sprintf("all %d layers", p.Layers)
		}
		gpus = append(gpus, fmt.Sprintf("%s on %s (%s, %s)", layers, s.Info.Name, s.Info.Backend, s.describeMemory()))
	}
	line := strings.Join(gpus, ", ")
	switch {
	case len(gpus) == 0:
		line = fmt.Sprintf("all %d layers on the CPU (%s)", p.Layers, own.Name)
	case p.GPULayers() < p.Layers:
		line += fmt.Sprintf(", %d on the CPU", p.Layers-p.GPULayers())
	}
	if p.whyLayers != "" {
		line += ": " + p.whyLayers
	}
	if n := len(p.Exceptions); n > 0 {
		line += fmt.Sprintf("; %s", plural(n, "op runs apart from its layer", "ops run apart from their layers"))
	}
	if p.Stream != nil {
		line += "; long prompts stream the CPU's weights through the GPU"
	}
	return fmt.Sprintf("%s; context of %d tokens", line, p.Context)
}

func (s *Share) describeMemory() string {
	total := s.Bytes.Total()
	switch unified := s.Info.FromHost(total); unified {
	case 0:
		return units.Bytes(total) + " of video memory"
	case total:
		return units.Bytes(total) + " of unified memory"
	default:
		return fmt.Sprintf("%s of video memory and %s of unified memory", units.Bytes(total-unified), units.Bytes(unified))
	}
}

const memoryIsShort = "the free memory holds no more"

// hostBytes returns what the host takes once its pool is full. Mapped weights can be read again, so they do not count.
func (p *Plan) hostBytes() int64 { return p.Shares[host].Bytes.Total() }

// Shortage says what a lack of the host's memory has done or may do, or is empty.
func (p *Plan) Shortage() string {
	switch free := p.Shares[host].Info.Free; {
	case free > 0 && p.hostBytes() > free:
		return fmt.Sprintf("a context of %d tokens takes %s once it is full, and only %s is free; shorten it, or the system may end the process",
			p.Context, units.Bytes(p.hostBytes()), units.Bytes(free))
	case strings.HasPrefix(p.whyContext, memoryIsShort):
		return fmt.Sprintf("the context is only %d tokens: %s", p.Context, p.whyContext)
	}
	return ""
}

// Explain gives every choice with its reason, a line for each.
func (p *Plan) Explain() []string {
	var lines []string
	for i, s := range p.Shares {
		if s.Used() {
			lines = append(lines, fmt.Sprintf("%s: %s; %s", p.deviceName(i), p.describeLayers(i), describeBytes(s.Bytes)))
		} else {
			lines = append(lines, p.deviceName(i)+": not used")
		}
	}
	if p.whyLayers != "" {
		lines = append(lines, fmt.Sprintf("%d of %d layers are on a GPU: %s", p.GPULayers(), p.Layers, p.whyLayers))
	}
	// Every layer tends to have the same exceptions, so they are grouped.
	rest := slices.Clone(p.Exceptions)
	for len(rest) > 0 {
		first, before := rest[0], len(rest)
		rest = slices.DeleteFunc(rest, func(e Exception) bool { return e.Device == first.Device && e.Reason == first.Reason })
		ops := first.Op
		if others := before - len(rest) - 1; others > 0 {
			ops += fmt.Sprintf(" (and %d more)", others)
		}
		lines = append(lines, fmt.Sprintf("%s runs on %s: %s", ops, p.deviceName(first.Device), first.Reason))
	}
	if p.Stream != nil {
		lines = append(lines, p.describeStream())
	}
	return append(lines, fmt.Sprintf("context of %d tokens: %s", p.Context, p.whyContext))
}

func (p *Plan) deviceName(device int) string {
	if device == host {
		return "CPU"
	}
	return fmt.Sprintf("GPU %d (%s)", device-1, p.Shares[device].Info.Name)
}

func (p *Plan) describeLayers(device int) string {
	var parts []string
	if device == host {
		parts = append(parts, "the embedding")
	}
	blocks := p.Shares[device].Layers
	output := slices.Contains(blocks, p.Layers-1)
	if output {
		blocks = blocks[:len(blocks)-1]
	}
	if len(blocks) == 1 {
		parts = append(parts, fmt.Sprintf("block %d", blocks[0]))
	} else if len(blocks) > 1 {
		parts = append(parts, fmt.Sprintf("blocks %d to %d", blocks[0], blocks[len(blocks)-1]))
	}
	if output {
		parts = append(parts, "the output")
	}
	return strings.Join(parts, ", ")
}

func describeBytes(b backend.Bytes) string {
	weights := "weights mapped from the file"
	if b.Weights > 0 {
		weights = units.Bytes(b.Weights) + " of weights"
	}
	return fmt.Sprintf("%s, %s of cache, %s of scratch", weights, units.Bytes(b.State), units.Bytes(b.Scratch))
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
