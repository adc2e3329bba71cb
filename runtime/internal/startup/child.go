package startup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"mkbundle/internal/gpu/detect"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/backendtest"
)

// ChildVariable is set in the environment of a child, whose main function must
// then call Child and nothing else.
const ChildVariable = "MKBUNDLE_GPU_PROBE"

// replyMark starts each reply, since a driver may print what it likes between them.
const replyMark = "mkbundle-probe "

// A probeRequest asks for NVIDIA's GPUs, or else for the self-test of a route.
type probeRequest struct {
	Survey bool
	Route  route
}

// A probeReply is what the child has learned so far. It sends one before the
// self-test, in case that is its end, and one when it is done.
type probeReply struct {
	Done      bool
	Failure   *failure
	GPUs      []detect.GPU
	Libraries []stamp
}

// Child answers the request of a parent, and returns an exit code.
func Child(newDevice Backend, stdin io.Reader, stdout, stderr io.Writer) int {
	var request probeRequest
	if err := json.NewDecoder(stdin).Decode(&request); err != nil {
		fmt.Fprintf(stderr, "error: %s is only for the runtime's own use; unset it\n", ChildVariable)
		return 2
	}
	var reply probeReply
	send := func() {
		data, _ := json.Marshal(reply) // plain data
		fmt.Fprintf(stdout, "\n%s%s\n", replyMark, data)
	}
	if request.Survey {
		reply.GPUs, reply.Failure = survey()
	} else {
		reply.Failure = selfTest(request.Route, newDevice, func() {
			reply.Libraries = vendorLibraries()
			send()
		})
	}
	reply.Done = true
	send()
	return 0
}

func survey() ([]detect.GPU, *failure) {
	cuda, err := loadCUDA()
	if err != nil {
		return nil, explain(detect.NVIDIA, err)
	}
	gpus, err := detect.ListNVIDIA(cuda)
	if err != nil {
		return nil, explain(detect.NVIDIA, err)
	}
	return gpus, nil
}

// selfTest compares every op on the GPU with the reference backend. The device is
// left open, as the process is about to end.
func selfTest(r route, newDevice Backend, loaded func()) *failure {
	device, err := r.open(newDevice, loaded)
	if err != nil {
		return explain(r.Vendor, err)
	}
	return judge(r.Vendor, backendtest.Check(context.Background(), device, backendtest.Options{Types: r.Types, Quick: true}))
}

func judge(vendor detect.Vendor, results []backendtest.Result) *failure {
	passed := 0
	for _, result := range results {
		switch {
		case result.Err == nil:
			passed++
		case result.Refused:
			// The planner will keep such ops on the host.
		case errors.Is(result.Err, backend.ErrOutOfMemory), explain(vendor, result.Err).Kind == unloadable:
			return explain(vendor, result.Err)
		default:
			return &failure{faulty, fmt.Sprintf("it failed the self-test against the CPU (%s: %v); %s", result.Name, result.Err, faultAdvice(vendor))}
		}
	}
	if passed == 0 {
		return &failure{transient, "it refused every op of the self-test"}
	}
	return nil
}

func faultAdvice(vendor detect.Vendor) string {
	if vendor == detect.AMD {
		return "try a newer ROCm, HSA_ENABLE_SDMA=0, another HSA_OVERRIDE_GFX_VERSION, or ROCR_VISIBLE_DEVICES with this GPU alone"
	}
	return "try a newer driver"
}
