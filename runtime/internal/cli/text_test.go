package cli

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
	if _, err := readText(ctx, "-", files{stdin: input}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
