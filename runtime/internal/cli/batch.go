package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/batch"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/server"
	"mkbundle/runtime/internal/tui"
)

// batch answers each line of the input on its own.
func (a *app) batch(ctx context.Context) (err error) {
	o := a.options.Batch
	if o.Input == "" && terminal.Is(a.Stdin) {
		return errors.New("batch needs lines to answer: give -f FILE, or pipe them in")
	}
	source, total, err := a.openLines(ctx, cmp.Or(o.Input, "-"))
	if err != nil {
		return err
	}
	defer source.Close()
	s, err := a.openToGenerate(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	job, err := a.newJob(s)
	if err != nil {
		return err
	}

	input, output, done := batch.NewLines(source), a.Stdout, batch.Tally{}
	if o.Output != "" && o.Output != "-" {
		file, openErr := batch.OpenFile(o.Output)
		if openErr != nil {
			return openErr
		}
		defer func() { err = cmp.Or(err, file.Close()) }()
		if done, err = job.Resume(ctx, input, file); err != nil {
			return err
		}
		output = file
	} else if terminal.Is(a.Stdout) {
		output = besideStatus{tui.NewWriter(a.Stdout), &a.status}
	}
	if done.Resumed > 0 {
		a.notef("%s already answers %s", o.Output, tui.Count(done.Resumed, "line"))
	}

	meter := &batchMeter{app: a, total: total, began: time.Now()}
	job.Progress = meter.show
	meter.show(done)
	done, err = job.Run(ctx, input, output, done)
	a.status.Hide()
	if ctx.Err() != nil && o.Output != "" {
		a.notef("stopped after %s; the same command goes on from there", tui.Count(done.Done, "line"))
	}
	if err != nil {
		return err
	}
	return meter.finish(done)
}

// openLines also counts the lines of a file on disk. For any other input the total is zero.
func (a *app) openLines(ctx context.Context, path string) (source io.ReadCloser, total int, err error) {
	if source, err = a.files().Open(ctx, path); err != nil {
		return nil, 0, err
	}
	file, _ := source.(*os.File)
	if path == "-" {
		file, _ = a.Stdin.(*os.File)
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		source.Close()
		return nil, 0, fmt.Errorf("%q is a folder; -f takes a file with a line for each question", path)
	} else if err == nil && info.Mode().IsRegular() {
		start, _ := file.Seek(0, io.SeekCurrent)
		total, _ = batch.NewLines(io.NewSectionReader(file, start, info.Size()-start)).Count() // The run will meet the same error.
	}
	return source, total, nil
}

func (a *app) newJob(s *session) (*batch.Job, error) {
	if err := checkTemplate(s.Model, a.note); err != nil {
		return nil, err
	}
	format := s.Config.Template.Format
	if !format.IsZero() {
		if _, err := s.Grammars.Compile(format); err != nil {
			return nil, err
		}
	}
	s.Defaults.Stop = a.options.Prompt.UnescapeAll(s.Defaults.Stop)
	checkName := func(name string) error {
		if e := registry.Find(s.entries, name); e != nil && e != s.entry {
			return fmt.Errorf("the line asks for %s, and this batch runs %s; -m chooses the model", e.Name(), s.entry.Name())
		}
		return nil
	}
	// A few more than run keep the engine full while others are formatted.
	const spare = 4
	return &batch.Job{
		Answer: server.Direct(s.Model, checkName), Parallel: s.Engine.Stats().Parallel + spare,
		Instruction: a.options.Prompt.Unescape(a.options.Batch.Instruction), AllText: a.options.Batch.AllText,
		Settings: fmt.Sprintf("%s %d %q %q %q", s.Graph.Architecture, s.Graph.Parameters, s.Config.System, format.GBNF, format.Schema),
	}, nil
}

// besideStatus is a terminal that the status line is on too.
type besideStatus struct {
	io.Writer
	status *tui.Status
}

func (b besideStatus) Write(p []byte) (int, error) {
	b.status.Hide()
	return b.Writer.Write(p)
}

// A batchMeter shows progress: as a status line on a terminal, and now and then as a line in a log.
type batchMeter struct {
	*app
	total       int // zero if unknown
	began       time.Time
	loggedAfter time.Duration
}

func (m *batchMeter) show(t batch.Tally) {
	const logInterval = 10 * time.Second
	text, elapsed := tui.Count(t.Done, "line"), time.Since(m.began)
	if m.total > 0 {
		text = fmt.Sprintf("%d of %s", t.Done, tui.Count(m.total, "line"))
	}
	if t.Failed > 0 {
		text += fmt.Sprintf(", %d failed", t.Failed)
	}
	if answered := t.Done - t.Resumed; answered > 0 && m.total > t.Done {
		text += fmt.Sprintf(", %s left", (elapsed / time.Duration(answered) * time.Duration(m.total-t.Done)).Round(time.Second))
	}
	if terminal.CanDraw(m.Stderr) {
		m.status.Show("Answered " + text)
	} else if elapsed-m.loggedAfter >= logInterval {
		m.loggedAfter = elapsed
		m.notef("answered %s", text)
	}
}

func (m *batchMeter) finish(t batch.Tally) error {
	m.notef("answered %s in %.1f s", tui.Count(t.Done-t.Resumed, "line"), time.Since(m.began).Seconds())
	if t.Cut > 0 {
		m.notef(`note: %d of the replies were cut short by -n or the context, and have the finish_reason "length"`, t.Cut)
	}
	if t.Failed > 0 {
		return fmt.Errorf(`%d of %s failed; each has an "error" that says why`, t.Failed, tui.Count(t.Done, "line"))
	}
	return nil
}
