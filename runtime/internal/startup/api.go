package startup

import (
	"context"
	"slices"

	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/static"
)

// An api is one way to reach GPUs. It detects them, prepares their kernels and opens them.
// The child process, the self-test, the timing and the verdict are the same for all.
type api interface {
	// present reports whether the machine may have such GPUs, going by its files alone.
	present() bool
	// list returns them. If that takes a driver, it asks a child through starter.survey.
	list(context.Context, *starter) []*GPU
	// survey answers that question, in the child.
	survey() ([]detect.GPU, error)
	// prepare finds kernels for GPUs that are to work together, and passes them to starter.try
	// until each is usable or has a Problem. listed are all that their driver sees.
	prepare(ctx context.Context, s *starter, group, listed []*GPU)
	// open loads the driver, calls loaded, and opens the route's GPU. It runs in the
	// child, and again in the parent once the child has survived.
	open(r route, loaded func()) (opened, error)
	// advise adds to a driver's error what the user can do about it, or returns nil.
	advise(code int) *failure
	// faultAdvice is for a crash or a wrong result.
	faultAdvice() string
}

// An entry is an API with its names: the Choice that asks for it, its backend's, and that of its GPUs.
type entry struct {
	api
	choice        Choice
	backend, gpus string
}

// apis is the list of GPU APIs, the most preferred first.
var apis = []entry{
	{cudaAPI{}, NVIDIA, "cuda", "NVIDIA"},
	{hipAPI{}, AMD, "hip", "AMD"},
	{vulkanAPI{}, Vulkan, "vulkan", "Vulkan"},
}

// apis returns those to try, in order.
func (c Choice) apis() []entry {
	if i := slices.IndexFunc(apis, func(e entry) bool { return e.choice == c }); i >= 0 {
		return apis[i : i+1]
	}
	return apis
}

// api returns the one that the choice names.
func (c Choice) api() entry { return c.apis()[0] }

// MayLoadDriver reports whether Open could come to load a driver's library, going
// by the machine's files alone. thorough is the request's.
func (o *Options) MayLoadDriver(thorough bool) bool {
	if o.declines() && !thorough {
		return false
	}
	return o.GPU == NVIDIA || o.GPU == Vulkan || slices.ContainsFunc(o.GPU.apis(), entry.present)
}

// An opened GPU is what api.open returns.
type opened struct {
	driver.Device
	// carveOut, unless zero, is what the driver knows of the firmware's carve-out.
	carveOut int64
	// arithmetic, unless empty, says how the kernels multiply.
	arithmetic string
	// keep, unless nil, saves what the driver has compiled, for the next process.
	keep func() error
}

// survey has a child list an API's GPUs, if there may be any. A driver that fails stands for its GPUs.
func (s *starter) survey(ctx context.Context, choice Choice, unknown detect.GPU) []*GPU {
	switch present := choice.api().present(); {
	case present && static.Problem() != nil:
		return gpusOf(refuseIfStatic([]detect.GPU{unknown}))
	case !present && s.GPU != choice:
		return nil
	}
	reply := s.probe(ctx, probeRequest{Survey: true, Route: route{API: choice}})
	if reply.Failure != nil {
		unknown.Problem = reply.Failure.Message
		return []*GPU{{GPU: unknown, quiet: reply.Failure.Kind == absent}}
	}
	return gpusOf(reply.GPUs)
}

func gpusOf(found []detect.GPU) (gpus []*GPU) {
	for _, g := range found {
		gpus = append(gpus, &GPU{GPU: g, quiet: g.Hidden})
	}
	return gpus
}

// refuseIfStatic rules the GPUs out in a process that can load no library,
// before any kernels are compiled for them.
func refuseIfStatic(gpus []detect.GPU) []detect.GPU {
	for i := range gpus {
		if err := static.Problem(); err != nil && gpus[i].Problem == "" {
			gpus[i].Problem = err.Error()
		}
	}
	return gpus
}
