package startup

import (
	"errors"
	"fmt"

	"mkbundle/internal/gpu/driver"
	"mkbundle/runtime/internal/backend"
)

// A kind of failure decides what is done about it.
type kind string

const (
	// A transient failure may be gone at the next start.
	transient kind = "transient"
	// absent is a driver without GPUs, which is worth no warning.
	absent kind = "absent"
	// unloadable kernels do not suit the system, and a new build might.
	unloadable kind = "unloadable"
	// faulty is a crash or a wrong result. It is remembered.
	faulty kind = "faulty"
)

// A failure is an error that can cross from the child to its parent.
type failure struct {
	Kind    kind
	Message string
}

func (f *failure) Error() string { return f.Message }

func isKind(err error, k kind) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.Kind == k
}

// explain adds to a driver's error what the user can do about it.
func explain(choice Choice, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	var advice *failure
	switch e, fromDriver := errors.AsType[*driver.Error](err); {
	case errors.Is(err, backend.ErrOutOfMemory) || fromDriver && e.OutOfMemory():
		advice = &failure{transient, "its memory is full; close the programs that use it"}
	case fromDriver:
		advice = choice.api().advise(e.Code)
	}
	if advice == nil {
		return &failure{transient, fmt.Sprintf("the driver failed: %v", err)}
	}
	return &failure{advice.Kind, fmt.Sprintf("%s (%v)", advice.Message, err)}
}
