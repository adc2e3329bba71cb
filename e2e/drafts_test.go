package e2e

import (
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

// drafts returns a reply, and how many guesses the model accepted on the way.
func drafts(t *testing.T, server *harness.Server) (text string, accepted int) {
	var reply struct {
		Content string
		Timings struct {
			Accepted int `json:"draft_n_accepted"`
		}
	}
	server.Call(t, "/completion", harness.JSON{"prompt": "Once upon a time", "n_predict": 24, "temperature": 0, "ignore_eos": true}, &reply)
	return reply.Content, reply.Timings.Accepted
}

// The drafter is a copy of the model, so its guesses are right.
func TestADrafterChangesNothingButTheWork(t *testing.T) {
	t.Parallel()
	model := harness.Model(t, testmodel.Options{Width: 64})
	plain, packed := harness.Pack(t, model), harness.Pack(t, model, "--draft", model)
	want, byLookup := drafts(t, harness.Serve(t, plain))
	for how, server := range map[string]*harness.Server{"packed": harness.Serve(t, packed), "-md": harness.Serve(t, plain, "-md", model)} {
		if got, accepted := drafts(t, server); got != want || accepted <= byLookup {
			t.Errorf("%s: got %q with %d right guesses, want %q with more than %d", how, got, accepted, want, byLookup)
		}
	}
	for _, kept := range []bool{true, false} {
		flags := map[bool][]string{true: {"--system-prompt", "Hello."}, false: {"--no-draft"}}[kept]
		harness.Run(t, harness.Mkbundle(t), with([]string{"update", packed}, flags...)...).OK(t)
		if listing := harness.Run(t, harness.Mkbundle(t), "inspect", packed).OK(t); strings.Contains(listing, "-draft") != kept {
			t.Errorf("after %v:\n%s", flags, listing)
		}
	}
}

func TestAWrongDrafterIsRefusedByCreateAndPassedOverByARun(t *testing.T) {
	t.Parallel()
	model, other := harness.Model(t, testmodel.Options{Width: 64}), harness.Model(t, testmodel.Options{Width: 64, SentencePiece: true})
	harness.Run(t, harness.Mkbundle(t), "create", model, "--draft", other, "-o", t.TempDir()+"/model.bin").Refused(t, 1, "cannot draft", "vocabulary")
	bundle := harness.Pack(t, model)
	for file, note := range map[string]string{other: "its vocabulary is not the model's", "missing.gguf": "there is no drafter"} {
		if got := harness.Run(t, bundle, "-md", file, "-p", "Once", "-n", "4", "--ignore-eos"); got.OK(t) == "" || !strings.Contains(got.Stderr, note) {
			t.Errorf("got %+v, want a note with %q", got, note)
		}
	}
}
