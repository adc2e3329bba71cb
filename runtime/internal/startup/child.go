package startup

import (
	"encoding/json"
	"fmt"
	"io"

	"mkbundle/internal/gpu/detect"
	"mkbundle/runtime/internal/timing"
)

// ChildVariable is set in the environment of a child, whose main function must
// then call Child and nothing else.
const ChildVariable = "MKBUNDLE_GPU_PROBE"

// replyMark starts each reply, since a driver may print what it likes between them.
const replyMark = "mkbundle-probe "

// A probeRequest asks for the GPUs of the route's API, or else for the route's self-test.
type probeRequest struct {
	Survey bool
	Route  route
	// Shapes, unless nil, are timed after the self-test.
	Shapes *timing.Shapes
}

// A probeReply is what the child has learned so far. It sends one before each
// step, in case that is its end, and one when it is done.
type probeReply struct {
	Done bool
	// Passed means that the default kernels are sound, whatever happens after.
	Passed    bool
	Findings  Findings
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
		var err error
		if reply.GPUs, err = request.Route.API.api().survey(); err != nil {
			reply.Failure = explain(request.Route.API, err)
		}
	} else {
		t := trial{probeRequest: request, reply: &reply, send: send}
		reply.Failure = t.run(newDevice)
	}
	reply.Done = true
	send()
	return 0
}
