// Package batch answers each line of a text on its own, several at once, and
// writes one JSON object for each, in the order of the lines.
package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"golang.org/x/sync/errgroup"

	"mkbundle/runtime/internal/server"
)

// A Job is one run over an input.
type Job struct {
	// Answer replies to a chat request. An error other than a server.Refusal ends the job.
	Answer func(ctx context.Context, request []byte) (server.Answer, error)
	// Parallel is how many calls of Answer may be under way.
	Parallel int
	// Instruction follows each line of text. AllText takes a line of JSON as text too.
	Instruction string
	AllText     bool
	// Settings is whatever else decides the answers. Work is resumed only under the same.
	Settings string
	// Progress, unless nil, is called after each record is written.
	Progress func(Tally)
}

// A Tally counts lines. Those of an earlier run count too.
type Tally struct {
	// Done includes the Resumed. A blank line has an error in its record, but has not Failed.
	Done, Resumed int
	Failed, Cut   int
}

// A record is a line of the output.
type record struct {
	Line int `json:"line"`
	// ID is the request's "id" or "custom_id".
	ID json.RawMessage `json:"id,omitempty"`
	*server.Answer
	Error string `json:"error,omitempty"`
	// Check ties the record to its line and to the job's settings.
	Check string `json:"check"`
}

func (t *Tally) add(r record) {
	t.Done++
	if r.Error != "" && r.Error != errBlank.Error() {
		t.Failed++
	} else if r.Answer != nil && r.FinishReason == "length" {
		t.Cut++
	}
}

// lookAhead is how many lines, for each that runs at once, may be answered while an
// earlier one is not. It bounds memory, and the work that a kill can lose.
const lookAhead = 16

// Run answers the lines that input has left, after those that done counts. If the input
// blocks, a goroutine goes on waiting for it after Run has returned.
func (j *Job) Run(ctx context.Context, input *Lines, output io.Writer, done Tally) (Tally, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)

	// Each line is queued twice: for a worker, and in order for the writer.
	type task struct {
		line
		result chan record
	}
	tasks, ordered := make(chan task), make(chan task, lookAhead*j.Parallel)
	var readErr error
	go func() {
		defer close(tasks)
		defer close(ordered)
		for {
			l, err := input.next()
			if err != nil {
				readErr = err
				return
			}
			if t := (task{l, make(chan record, 1)}); !send(ctx, ordered, task{result: t.result}) || !send(ctx, tasks, t) {
				return
			}
		}
	}()
	for range j.Parallel {
		group.Go(func() error {
			for t, ok := receive(ctx, tasks); ok; t, ok = receive(ctx, tasks) {
				r, err := j.answer(ctx, t.line)
				if err != nil {
					return fmt.Errorf("line %d: %w", t.number, err)
				}
				t.result <- r
			}
			return nil
		})
	}
	group.Go(func() error {
		for t, ok := receive(ctx, ordered); ok; t, ok = receive(ctx, ordered) {
			r, ok := receive(ctx, t.result)
			if !ok {
				break
			}
			if err := j.write(output, r, &done); err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if !errors.Is(readErr, io.EOF) {
			return readErr
		}
		return nil
	})
	err := group.Wait()
	return done, err
}

func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value, ok = <-from:
	case <-ctx.Done():
	}
	return value, ok
}

// answer returns an error only if the line is not to blame.
func (j *Job) answer(ctx context.Context, l line) (record, error) {
	r := record{Line: l.number, Check: j.check(l)}
	request, id, err := j.request(l)
	if r.ID = id; err != nil {
		r.Error = err.Error()
		return r, nil
	}
	answer, err := j.Answer(ctx, request)
	if errors.As(err, new(server.Refusal)) {
		r.Error = err.Error()
		return r, nil
	}
	r.Answer = &answer
	return r, err
}

func (j *Job) check(l line) string {
	sum := crc32.NewIEEE()
	for _, part := range []string{j.Settings, j.Instruction, fmt.Sprint(j.AllText), l.text} {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

// write gives the output a whole line at once, so that a kill seldom tears one.
func (j *Job) write(output io.Writer, r record, done *Tally) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	if _, err := output.Write(text.Bytes()); err != nil {
		return err
	}
	if done.add(r); j.Progress != nil {
		j.Progress(*done)
	}
	return nil
}
