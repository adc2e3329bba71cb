package cli

import (
	"strings"
	"testing"

	"mkbundle/runtime/internal/flags"
)

// The CPU looks for the fastest number of threads to decode on only if it is given none.
func TestThreadsAreLeftToTheCPUUnlessTheUserChooses(t *testing.T) {
	for args, want := range map[string]int{"chat": 0, "chat -t -1": 0, "chat -t 3": 3} {
		options, err := flags.Parse(nil, nil, strings.Fields(args))
		if err != nil {
			t.Fatal(err)
		}
		if got := (&app{options: options}).devices().CPU.Threads; got != want {
			t.Errorf("%s: got %d threads, want %d", args, got, want)
		}
	}
}
