package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"mkbundle/embedded"
	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/vision"
)

// readProjector returns nil for a model that is to take text alone.
func readProjector(c *Config) (*model.Projector, error) {
	if c.Projector == nil || c.Embedding || c.Reranking {
		return nil, nil
	}
	file, err := c.projectorFile, error(nil)
	if file == nil {
		file, err = gguf.Parse(c.Projector)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.projectorName(), err)
	}
	p, err := model.LoadProjector(file, model.ProjectorOptions{MaxTokens: c.ImageMaxTokens})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.projectorName(), err)
	}
	return p, nil
}

func (c *Config) projectorName() string { return cmp.Or(c.ProjectorName, "the projector") }

// blameProjector names the projector in an error that says it is another model's.
func (c *Config) blameProjector(err error) error {
	if _, mismatched := errors.AsType[*model.MismatchError](err); mismatched {
		return fmt.Errorf("%s does not belong to this model: %w; use the mmproj file that was published with it", c.projectorName(), err)
	}
	return err
}

// chatOptions knows LLaVA by its projector, since its language model is a plain llama.
func (h *Header) chatOptions() chat.Options {
	o := h.Config.Template
	if h.Projector != nil && h.Projector.Kind == "mlp" {
		o.Fallback = embedded.Vicuna()
	}
	return o
}

// projectorBytes is about what the projector takes once it has seen its largest
// picture: its weights, and a few of its widest values.
func (h *Header) projectorBytes() (bytes int64) {
	if h.Projector == nil {
		return 0
	}
	const liveValues = 4
	for _, pass := range h.Projector.Passes() {
		widest := 0
		for _, o := range pass.Program.Ops {
			widest = max(widest, o.Out.Width)
		}
		bytes += liveValues * 4 * int64(pass.Rows) * int64(widest)
	}
	return bytes + int64(len(h.Config.Projector))
}

// room is h.Room, with memory left for the projector, which is placed at the first picture.
func (h *Header) room() Room {
	room := h.lessTable(h.Room)
	if h.Projector != nil {
		room.Own, room.Others = max(room.Own, h.Graph.Bytes), room.Others+h.projectorBytes()
	}
	return room
}

func (m *Model) startVision(d *Devices) (err error) {
	if m.Projector == nil {
		return nil
	}
	m.Vision, err = vision.New(vision.Options{
		Projector: m.Projector, Vocabulary: m.Tokenizer, Whole: m.Graph.WholePictures,
		Load: func(ctx context.Context, program *op.Program, o plan.Options) (*plan.Runner, error) {
			return m.compileEncoder(ctx, d, program, o)
		},
	})
	return m.Config.blameProjector(err)
}

// compileEncoder uses the GPUs if the language model does, as far as they have memory left.
func (m *Model) compileEncoder(ctx context.Context, d *Devices, program *op.Program, o plan.Options) (*plan.Runner, error) {
	if !m.Runner.Plan().UsesGPU() {
		return plan.Load(ctx, program, d.Host, nil, o)
	}
	o.MainGPU, o.Names = m.shape.MainGPU, m.shape.Names
	runner, err := plan.Load(ctx, program, d.Host, d.GPUs.Devices, o)
	if _, failed := errors.AsType[*plan.GPUError](err); failed && !d.GPU.Insists() {
		d.Events.notef("cannot encode images on %v; using the CPU", err)
		return plan.Load(ctx, program, d.Host, nil, o)
	}
	return runner, err
}
