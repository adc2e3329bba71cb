package jit

import (
	"fmt"
	"io"
	"sync"
	"time"

	"mkbundle/internal/terminal"
)

// showProgress prints a line. On a terminal it then counts the seconds below it,
// until done is called.
func showProgress(w io.Writer, message string) (done func()) {
	if w == nil {
		return func() {}
	}
	fmt.Fprintln(w, message)
	if !terminal.CanDraw(w) {
		return func() {}
	}
	stop := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for seconds := 1; ; seconds++ {
			select {
			case <-ticker.C:
				fmt.Fprintf(w, "\r%4d s", seconds)
			case <-stop:
				fmt.Fprint(w, "\r      \r")
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}

// A lockedWriter lets builds that run side by side print whole lines. It is no
// terminal, so they do not all count seconds.
type lockedWriter struct {
	mutex sync.Mutex
	w     io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.w.Write(p)
}
