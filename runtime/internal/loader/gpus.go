package loader

import (
	"context"
	"io"
	"slices"

	"mkbundle/runtime/internal/backend/gpu"
	"mkbundle/runtime/internal/startup"
)

// openGPUs opens the GPUs that pass their self-test on the weight types of all the models.
func (d *Devices) openGPUs(ctx context.Context, models []*Header) error {
	request := d.GPU
	request.Backend, request.Program = gpu.New, models[0].Graph.Program
	for _, h := range models {
		request.Types = append(request.Types, startup.WeightTypes(h.Graph.Program)...)
		if h.Projector != nil {
			for _, pass := range h.Projector.Passes() {
				request.Types = append(request.Types, startup.WeightTypes(pass.Program)...)
			}
		}
	}
	slices.Sort(request.Types)
	request.Types = slices.Compact(request.Types)

	gpus, err := startup.Open(ctx, request)
	d.GPUs = *gpus
	for _, note := range gpus.Notes {
		d.Events.notef("%s", note)
	}
	return err
}

// Probe is the main function of the child process that tries a GPU. It returns the exit code.
func Probe(stdin io.Reader, stdout, stderr io.Writer) int {
	return startup.Child(gpu.New, stdin, stdout, stderr)
}
