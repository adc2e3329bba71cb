package flags

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestAWaitForTextCanBeCancelled(t *testing.T) {
	input, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (Files{Stdin: input}).Read(ctx, "-"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
