package source

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"mkbundle/internal/atomicfile"
)

// Stream is a fetched model on its way out. Meter is given all that is written.
type Stream struct {
	Model Model
	Meter io.Writer
}

// WriteTo implements io.WriterTo.
func (s Stream) WriteTo(w io.Writer) (written int64, err error) {
	err = s.Model.Write(writerFunc(func(data []byte) (int, error) {
		n, err := w.Write(data)
		written += int64(n)
		_, _ = s.Meter.Write(data[:n])
		return n, err
	}))
	return written, err
}

// Save writes a model of the given size as a plain GGUF file, whole or not at all.
func Save(ctx context.Context, path string, size int64, s Stream) error {
	return atomicfile.Write(ctx, path, 0o666, size, func(file *os.File) error {
		buffered := bufio.NewWriterSize(writerFunc(func(data []byte) (int, error) {
			if err := ctx.Err(); err != nil {
				return 0, err
			}
			return file.Write(data)
		}), 1<<20)
		written, err := s.WriteTo(buffered)
		if err != nil {
			return err
		}
		if written != size {
			return fmt.Errorf("%s changed while it was being read; try again", s.Model.Name())
		}
		return buffered.Flush()
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
