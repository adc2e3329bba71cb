package cli

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// signals turns Ctrl-C, SIGTERM and SIGHUP into the cancellation of a run.
type signals struct {
	received, pipes chan os.Signal
	cancel          context.CancelCauseFunc
	diverted        atomic.Pointer[chan struct{}]
}

// A signalError is the cause of a run's cancellation.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return e.signal.String() }

func (e signalError) exitCode() int { return 128 + int(e.signal) }

// watchSignals returns a context that the first signal cancels. A second one
// kills the process, so that a slow exit can always be cut short.
func watchSignals() (context.Context, *signals) {
	ctx, cancel := context.WithCancelCause(context.Background())
	s := &signals{received: make(chan os.Signal, 1), pipes: make(chan os.Signal, 1), cancel: cancel}
	signal.Notify(s.received, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		signal.Notify(s.received, syscall.SIGHUP)
	}
	// With SIGPIPE caught, a write to a closed pipe is an ordinary error.
	// Ignoring it would do the same, but child processes would inherit that.
	signal.Notify(s.pipes, syscall.SIGPIPE)
	go s.watch(ctx)
	return ctx, s
}

func (s *signals) watch(ctx context.Context) {
	defer signal.Stop(s.received)
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-s.received:
			interrupts := s.diverted.Load()
			if received != os.Interrupt || interrupts == nil {
				number, _ := received.(syscall.Signal)
				s.cancel(signalError{number})
				return
			}
			select {
			case *interrupts <- struct{}{}:
			default:
			}
		}
	}
}

// divertInterrupts makes Ctrl-C arrive on a channel instead of ending the run.
func (s *signals) divertInterrupts() <-chan struct{} {
	interrupts := make(chan struct{}, 1)
	s.diverted.Store(&interrupts)
	return interrupts
}

func (s *signals) stop() {
	s.cancel(nil)
	signal.Stop(s.pipes)
}
