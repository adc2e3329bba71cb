package tui

import (
	"fmt"
	"io"
	"sync"
	"time"

	"mkbundle/internal/terminal"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/tui/style"
)

// A Status is a line that shows what a long wait is for, and leaves no trace.
// It appears only on a terminal, and only once the wait is noticeable.
type Status struct {
	// Output must get nothing else between Show and Hide.
	Output io.Writer

	mutex sync.Mutex
	text  string
	stop  func()
}

const (
	statusDelay = 400 * time.Millisecond
	statusFrame = 100 * time.Millisecond
)

// Show starts the wait, or changes its text.
func (s *Status) Show(text string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.text = Line(text)
	if s.stop != nil || !terminal.CanDraw(s.Output) {
		return
	}
	var drawing sync.WaitGroup
	hidden := make(chan struct{})
	drawing.Go(func() { s.draw(hidden) })
	s.stop = func() {
		close(hidden)
		drawing.Wait()
	}
}

// Reading shows how much of a prompt is computed. It suits engine.Request.Progress.
func (s *Status) Reading(p engine.Progress) {
	if p.Encoding {
		s.Show(fmt.Sprintf("Looking at the image: %.0f%%", 100*p.Encoded))
		return
	}
	s.Show(fmt.Sprintf("Reading the prompt: %d of %d tokens", p.Done, p.Total))
}

// Hide ends the wait, if there is one.
func (s *Status) Hide() {
	s.mutex.Lock()
	stop := s.stop
	s.stop = nil
	s.mutex.Unlock()
	if stop != nil {
		stop()
	}
}

func (s *Status) draw(hidden <-chan struct{}) {
	const eraseRest = "\x1b[K"
	spinner, began := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Now()
	for frame, pause := 0, statusDelay; ; frame, pause = frame+1, statusFrame {
		select {
		case <-hidden:
			if frame > 0 {
				fmt.Fprint(s.Output, "\r"+eraseRest)
			}
			return
		case <-time.After(pause):
		}
		s.mutex.Lock()
		line := fmt.Sprintf("%c %s (%.0f s)", spinner[frame%len(spinner)], s.text, time.Since(began).Seconds())
		s.mutex.Unlock()
		// A line that wraps could not be drawn over.
		columns, _ := terminal.Size(s.Output)
		fmt.Fprint(s.Output, "\r"+styleFor(s.Output, style.Dim).Apply(fmt.Sprintf("%.*s", columns-1, line))+eraseRest)
	}
}
