package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/gguf"
)

func TestABundleNeedsNothingElse(t *testing.T) {
	t.Parallel()
	model := harness.Model(t, tiny)
	args := with(greedy, "-p", "Once", "-n", "24")
	want := harness.Run(t, harness.Mkbundle(t), with([]string{"run", model}, args...)...).OK(t)

	bundle := harness.Pack(t, model)
	folder := t.TempDir()
	moved := filepath.Join(folder, "my modèle"+filepath.Ext(bundle))
	if err := os.Rename(bundle, moved); err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(model); err != nil {
		t.Fatal(err)
	}
	got := harness.Command{Path: moved, Args: args, Dir: folder}.Run(t)
	if got != (harness.Result{Stdout: want}) || len(want) < 12 {
		t.Errorf("the bundle gave %+v, and mkbundle run %q", got, want)
	}
	if files, _ := os.ReadDir(folder); len(files) != 1 {
		t.Errorf("the run left files behind: %v", files)
	}
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, with(greedy, "-n", "40")...)
	complete := func(args ...string) string { return harness.Run(t, bundle, args...).OK(t) }
	text := complete("-p", "é\nb")

	var served completion
	harness.Serve(t, bundle).Call(t, "/completion", harness.JSON{"prompt": "é\nb"}, &served)
	if text != served.Content || served.Predicted != 40 {
		t.Errorf("standard output had %q, and the server gave %+v", text, served)
	}

	for name, args := range map[string][]string{
		"escapes":      {"-e", "-p", `é\nb`},
		"BOM and CRLF": {"-f", harness.File(t, "prompt.txt", []byte("\xef\xbb\xbfé\r\nb\r\n"))},
		"UTF-16":       {"-f", harness.File(t, "prompt.txt", []byte("\xff\xfe\xe9\x00\r\x00\n\x00b\x00"))},
		"one thread":   {"-p", "é\nb", "-t", "1"},
		"small steps":  {"-p", "é\nb", "-t", "3", "-ub", "2"},
	} {
		if got := complete(args...); got != text {
			t.Errorf("%s: got %q, want %q", name, got, text)
		}
	}
	if got := (harness.Command{Path: bundle, Args: []string{"-f", "-"}, Stdin: strings.NewReader("é\nb\n")}).Run(t).OK(t); got != text {
		t.Errorf("from standard input: got %q, want %q", got, text)
	}

	middle := len(text) / 2
	stop := string(text[middle+strings.IndexAny(text[middle:], "abcdefghijklmnopqrstuvwxyz")])
	if got, want := complete("-p", "é\nb", "-r", "no such text", "-r", stop), text[:strings.Index(text, stop)]; got != want {
		t.Errorf("stopping at %q gave %q, want %q", stop, got, want)
	}
	if got := complete("-p", "é\nb", "-n", "0"); got != "" {
		t.Errorf("-n 0 gave %q", got)
	}
	full := harness.Run(t, bundle, "-p", "é\nb", "-c", "32")
	if len(full.OK(t)) >= len(text) || !strings.Contains(full.Stderr, "context of 32 tokens is full") {
		t.Errorf("a full context gave %+v", full)
	}
}

func TestSampling(t *testing.T) {
	t.Parallel()
	// The model's own settings make it greedy, unless a flag says otherwise.
	model := tiny
	model.Metadata = gguf.Metadata{"general.sampling.top_k": int32(1)}
	bundle := harness.Bundle(t, model, "-p", "Once", "-n", "32", "--ignore-eos")
	complete := func(args ...string) string { return harness.Run(t, bundle, args...).OK(t) }

	likeliest, seeded := complete("--temp", "0"), complete("--top-k", "40", "-s", "1")
	for _, c := range []struct {
		args  []string
		other string
		same  bool
	}{
		{nil, likeliest, true},
		{[]string{"--top-k", "0", "--top-p", "0"}, likeliest, true},
		{[]string{"--top-k", "0", "--min-p", "1"}, likeliest, true},
		{[]string{"--presence-penalty", "-50"}, likeliest, false},
		{[]string{"--top-k", "40", "--seed", "1"}, seeded, true},
		{[]string{"--top-k", "40", "--seed", "2"}, seeded, false},
		{[]string{"--top-k", "40"}, seeded, false},
	} {
		if got := complete(c.args...); (got == c.other) != c.same {
			t.Errorf("%q gave %q; equal to %q should be %v", c.args, got, c.other, c.same)
		}
	}
}

func TestDefaultArguments(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, with(greedy, "--server", "--port", "0", "-n", "3", "-a", "packed name")...)

	var reply completion
	harness.Command{Path: bundle}.Start(t).Listening(t).Call(t, "/completion", harness.JSON{"prompt": "Once"}, &reply)
	if reply.Predicted != 3 || reply.Model != "packed name" {
		t.Errorf("with no arguments: %+v", reply)
	}
	if got := harness.Run(t, bundle, "-p", "Once"); got != (harness.Result{Stdout: reply.Content}) {
		t.Errorf("-p gave %+v, want %q", got, reply.Content)
	}
	if got := harness.Run(t, bundle, "-p", "Once", "-n", "30").OK(t); len(got) <= len(reply.Content) {
		t.Errorf("-n 30 gave %q, and -n 3 %q", got, reply.Content)
	}
	if got := harness.Run(t, bundle, "--help").OK(t); !strings.Contains(got, "perplexity") || !strings.Contains(got, "--top-k") {
		t.Errorf("--help gave %s", got)
	}
	if got := harness.Run(t, bundle, "--version").OK(t); !strings.HasPrefix(got, "mkbundle ") {
		t.Errorf("--version gave %s", got)
	}
}
