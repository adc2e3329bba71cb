package startup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"mkbundle/internal/child"
	"mkbundle/internal/static"
	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/setting"
)

var errTimeout = errors.New("timeout")

// probe has a child process answer the request. Whatever ends the child early
// becomes the reply's failure.
func (s *starter) probe(ctx context.Context, request probeRequest) probeReply {
	// A main function that failed to call Child would have children without end.
	if os.Getenv(ChildVariable) != "" {
		return probeReply{Failure: &failure{transient, "this program does not call runtime.ExitIfProbe"}}
	}
	input, _ := json.Marshal(request) // plain data
	cmd := static.Command()
	cmd.Env = append(cmd.Environ(), ChildVariable+"=1")
	cmd.Stdin = bytes.NewReader(input)
	var stdout replies
	var stderr child.Output
	cmd.Stdout, cmd.Stderr = &stdout, &stderr

	stage, timeout := "the self-test", s.ProbeTimeout
	if request.Survey {
		stage = "the search for GPUs"
	} else if request.Route.Library == nil {
		timeout *= 3 // the driver compiles the kernels first
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	if terminal.Is(s.Progress) {
		defer time.AfterFunc(3*time.Second, func() { fmt.Fprintf(s.Progress, "waiting for the GPU's driver in %s\n", stage) }).Stop()
	}
	err := child.Run(ctx, cmd)

	reply := stdout.last()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case reply.Done, reply.Passed:
	case errors.Is(err, errTimeout):
		reply.Failure = &failure{transient, fmt.Sprintf("the driver hung: %s did not finish in %v (%s allows more)",
			stage, timeout, s.Names.Of(setting.GPUTimeout))}
	case err != nil && !exited:
		reply.Failure = &failure{transient, fmt.Sprintf("cannot start a process for %s: %v", stage, err)}
	default:
		// A crash is held against the driver only if its libraries are known, so
		// that a new version gets a new chance, and not if the child was killed.
		k := transient
		if reply.Libraries != nil && (!exited || exit.Exited()) {
			k = faulty
		}
		reply.Failure = &failure{k, fmt.Sprintf("the driver crashed in %s (%s); %s", stage, lastWords(stderr.String(), err), request.Route.API.api().faultAdvice())}
	}
	return reply
}

// lastWords returns what a crashed child printed before Go's own dump of its
// stacks, and the first line of that.
func lastWords(stderr string, err error) string {
	var signal string
	if err != nil {
		signal = err.Error()
	}
	if at := regexp.MustCompile(`(?m)^(SIG[A-Z]+: |fatal error: |panic: |Exception 0x).*`).FindStringIndex(stderr); at != nil {
		stderr, signal = stderr[:at[0]], stderr[at[0]:at[1]]
	}
	stderr = strings.TrimSpace(stderr)
	last := stderr[strings.LastIndexByte(stderr, '\n')+1:]
	return strings.Trim(child.Quote(last)+"; "+child.Quote(signal), "; ")
}

// replies picks the child's replies out of its standard output, however much a
// driver logs there.
type replies struct {
	mutex   sync.Mutex
	pending []byte
	reply   probeReply
}

func (r *replies) Write(p []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.pending = append(r.pending, p...)
	for {
		line, rest, whole := bytes.Cut(r.pending, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		var reply probeReply
		if data, marked := bytes.CutPrefix(line, []byte(replyMark)); marked && json.Unmarshal(data, &reply) == nil {
			r.reply = reply
		}
		r.pending = rest
	}
}

func (r *replies) last() probeReply {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.reply
}
