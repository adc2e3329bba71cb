package child

import (
	"strings"
	"sync"
	"unicode"
)

// maxOutput is how much of a process's output is kept.
const maxOutput = 256 << 10

// Output collects the start of what a process writes. It may be read while the
// process still runs.
type Output struct {
	mutex sync.Mutex
	text  []byte
}

func (o *Output) Write(p []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.text = append(o.text, p[:min(len(p), maxOutput-len(o.text))]...)
	return len(p), nil
}

func (o *Output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return string(o.text)
}

// Quote makes another program's words fit for a one-line message: short, and with
// nothing that a terminal would act on.
func Quote(text string) string {
	const limit = 240
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > limit {
		return string(line[:limit]) + "..."
	}
	return string(line)
}
