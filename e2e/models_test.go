package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

// members are the models of team. The first cannot chat, so that a choice shows.
var members = []struct {
	name  string
	model testmodel.Options
	args  string
}{
	{"vectors", tinyBERT, "--pooling cls"},
	{"talk", testmodel.Options{Width: 64, Layers: 1}, "--temp 0 -sys Talk"},
	{"rank", testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64, Rerank: true}, ""},
	{"other", testmodel.Options{Width: 64, Layers: 1, Seed: 1}, "--seed 3 -c 256 -sys Other"},
}

func team(t *testing.T) string {
	t.Helper()
	var args []string
	for _, m := range members {
		args = append(args, m.name+"="+harness.Model(t, m.model))
		if m.args != "" {
			args = append(args, "--args", m.name+"="+m.args)
		}
	}
	return harness.Pack(t, args[0], append(args[1:], "--no-ptx", "--", "-n", "8")...)
}

// alone returns the arguments with which a bundle runs one of team's models from a file of its own.
func alone(t *testing.T, name string) []string {
	t.Helper()
	for _, m := range members {
		if m.name == name {
			return append(strings.Fields(m.args), "-m", harness.Model(t, m.model))
		}
	}
	panic(name)
}

var greeting = []harness.JSON{{"role": "user", "content": "Hello"}}

// result returns what a model has computed for a request, as JSON.
func result(t *testing.T, s *harness.Server, path, model string) string {
	t.Helper()
	body := harness.JSON{
		"/v1/chat/completions": harness.JSON{"messages": greeting},
		"/v1/messages":         harness.JSON{"messages": greeting, "max_tokens": 8},
		"/api/chat":            harness.JSON{"messages": greeting, "stream": false},
		"/completion":          harness.JSON{"prompt": "Once", "return_tokens": true},
		"/v1/embeddings":       harness.JSON{"input": "a cat"},
		"/api/embed":           harness.JSON{"input": "a cat"},
		"/v1/rerank":           harness.JSON{"query": "a cat", "documents": []string{"a dog", "a car"}},
	}[path].(harness.JSON)
	if model != "" {
		body["model"] = model
	}
	var answer struct {
		Choices                                             []struct{ Message any }
		Content, Tokens, Message, Data, Embeddings, Results any
	}
	s.Call(t, path, body, &answer)
	return fmt.Sprint(answer)
}

// statuses returns each model's name and status.
func statuses(t *testing.T, s *harness.Server) string {
	t.Helper()
	var list struct {
		Data []struct {
			ID     string
			Status struct {
				Value  string
				Failed bool
			}
		}
	}
	s.Call(t, "/v1/models", nil, &list)
	var all []string
	for _, m := range list.Data {
		if m.Status.Failed {
			m.Status.Value = "failed"
		}
		all = append(all, m.ID+" "+m.Status.Value)
	}
	return strings.Join(all, ", ")
}

func wantStatuses(t *testing.T, s *harness.Server, want string) {
	t.Helper()
	if got := statuses(t, s); got != want {
		t.Errorf("the models are %q, want %q", got, want)
	}
}

func wantRefusal(t *testing.T, s *harness.Server, path string, body harness.JSON, status int, phrases ...string) {
	t.Helper()
	got, text := s.Fetch(t, path, body)
	if says(t, text, phrases...); got != status {
		t.Errorf("%s: got %d %s, want %d", path, got, text, status)
	}
}

func TestEachModelOfABundleAnswersAsItDoesAlone(t *testing.T) {
	t.Parallel()
	bundle := team(t)
	together := harness.Serve(t, bundle)
	for _, path := range []string{"/health", "/api/tags", "/metrics", "/v1/models/other"} {
		together.Call(t, "/api/show", harness.JSON{"model": "other"}, new(any))
		if status, text := together.Fetch(t, path, nil); status != http.StatusOK {
			t.Errorf("%s: %d %s", path, status, text)
		}
	}
	wantStatuses(t, together, "vectors loaded, talk unloaded, rank unloaded, other unloaded")

	const generating = "/v1/chat/completions /v1/messages /api/chat /completion"
	for _, c := range []struct {
		model, paths string
		names        []string
	}{
		{"talk", generating, []string{"talk", "", "TALK:latest"}},
		{"other", generating, []string{"other", "other:latest"}},
		{"vectors", "/v1/embeddings /api/embed", []string{"vectors", "", "text-embedding-3-small"}},
		{"rank", "/v1/rerank", []string{"rank", "", "rerank-v3.5"}},
	} {
		single := harness.Serve(t, bundle, alone(t, c.model)...)
		for path := range strings.FieldsSeq(c.paths) {
			want := result(t, single, path, "anything")
			for _, name := range c.names {
				if got := result(t, together, path, name); got != want {
					t.Errorf("%s of %q: got %s, want %s", path, name, got, want)
				}
			}
		}
	}
	if result(t, together, "/completion", "talk") == result(t, together, "/completion", "other") {
		t.Error("two models gave one answer, so the comparisons show nothing")
	}

	for _, path := range []string{"/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat", "/completion"} {
		wantRefusal(t, together, path, harness.JSON{"model": "gpt-4", "messages": greeting}, http.StatusNotFound, "gpt-4", "talk, other")
	}
	wantRefusal(t, together, "/v1/models/gpt-4", nil, http.StatusNotFound, "vectors, talk, rank, other")
	wantRefusal(t, together, "/v1/embeddings", harness.JSON{"model": "talk", "input": "x"}, http.StatusNotImplemented, "talk cannot make embeddings; choose vectors")
	_, props := together.Fetch(t, "/props?model=other", nil)
	_, metrics := together.Fetch(t, "/metrics", nil)
	says(t, props+metrics, `"n_ctx":256`, `mkbundle_kv_capacity_tokens{model="other"} 256`)
}

func TestClientsLoadAndUnloadModels(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, team(t))
	for _, c := range []struct {
		path   string
		body   harness.JSON
		loaded string
	}{
		{"/api/generate", harness.JSON{"model": "other", "keep_alive": 0}, "vectors"},
		{"/api/chat", harness.JSON{}, "vectors talk"},
		{"/api/generate", harness.JSON{"model": "vectors", "keep_alive": "0s"}, "talk"},
		{"/models/load", harness.JSON{"model": "rank"}, "talk rank"},
		{"/models/unload", harness.JSON{"model": "talk"}, "rank"},
	} {
		s.Call(t, c.path, c.body, new(any))
		var loaded []string
		for status := range strings.SplitSeq(statuses(t, s), ", ") {
			if name, is := strings.CutSuffix(status, " loaded"); is {
				loaded = append(loaded, name)
			}
		}
		if got := strings.Join(loaded, " "); got != c.loaded {
			t.Errorf("after %s %v, %q are loaded, want %q", c.path, c.body, got, c.loaded)
		}
	}
	s.Call(t, "/api/chat", harness.JSON{"model": "other", "messages": greeting, "stream": false, "keep_alive": 0}, new(any))
	s.Await(t, &s.Stderr, `model unloaded" model=other`)
	if log := s.Stderr.String(); strings.Count(log, `model loaded" model=other`) != 1 {
		t.Errorf("a model was loaded in order to unload it:\n%s", log)
	}
	wantRefusal(t, s, "/models/unload", harness.JSON{"model": "gpt-4"}, http.StatusNotFound, "vectors, talk, rank, other")
}

func TestModesChooseAmongABundlesModels(t *testing.T) {
	t.Parallel()
	bundle := team(t)
	run := func(input string, args ...string) harness.Result {
		return harness.Command{Path: bundle, Args: args, Stdin: strings.NewReader(input)}.Run(t)
	}
	for model, commands := range map[string][]string{"talk": {"chat", "-p Once"}, "other": {"chat -m other"}, "vectors": {"embed", "embed -m vectors"}} {
		for _, command := range commands {
			args := strings.Fields(command)
			if got, want := run("Hello\n", args...).OK(t), run("Hello\n", with(args, alone(t, model)...)...).OK(t); got != want {
				t.Errorf("%s: got %q, want %q", command, got, want)
			}
		}
	}
	outside := harness.Command{Path: harness.Mkbundle(t), Args: []string{"run", bundle, "chat", "-p", "Hello"}}.Run(t)
	if want := run("Hello\n", "chat").OK(t); outside.OK(t) != want {
		t.Errorf("mkbundle run gave %q, want %q", outside.Stdout, want)
	}
	run("", "chat", "-m", "tlak").Refused(t, 1, "vectors, talk, rank, other")
	run("/model rank\n", "chat").Refused(t, 1, "rank cannot generate text; choose talk or other")
	run("/model gpt\n", "chat").Refused(t, 1, "choose one of talk, other")

	switched := run("/model\n/model other\nHello\n/clear\n/model talk\nHello\n", "chat")
	if want := run("Hello\n", "chat", "-m", "other").OK(t) + run("Hello\n", "chat").OK(t); switched.OK(t) != want {
		t.Errorf("got %q, want %q", switched.Stdout, want)
	}
	says(t, switched.Stderr, "talk                in use", "The model is other.")
	says(t, run("Hello\n/model other\n/context\n", "chat").Stderr, "of 256 tokens", "hold 1 turn")
}

// place moves a file into a folder.
func place(t *testing.T, folder, name, path string) {
	t.Helper()
	must(t, os.Rename(path, filepath.Join(folder, name)))
}

func TestAFolderOfModels(t *testing.T) {
	t.Parallel()
	folder, secret := t.TempDir(), harness.File(t, "secret.txt", []byte("the secret"))
	small := testmodel.Options{Width: 64, Layers: 1, Seed: 2}
	pack := func(defaults ...string) string {
		return harness.Pack(t, harness.Model(t, small), with([]string{"--no-ptx", "--"}, defaults...)...)
	}
	place(t, folder, "team.bin", team(t))
	place(t, folder, "plain.gguf", harness.Model(t, small))
	place(t, folder, "plain.bin", pack("--server", "--port", "1", "--unsecure", "-sys", "Packed"))
	place(t, folder, "prying.bin", pack("-sysf", secret))
	place(t, folder, "cut.gguf", harness.File(t, "cut", testmodel.Bytes(small)[:9000]))
	small.Metadata = gguf.Metadata{"tokenizer.ggml.pre": "novel"}
	place(t, folder, "novel.gguf", harness.Model(t, small))
	small.Metadata = gguf.Metadata{"general.architecture": "clip"}
	place(t, folder, "mmproj.gguf", harness.Model(t, small))
	place(t, folder, "notes.txt", harness.File(t, "notes", []byte("no model")))

	s := harness.Serve(t, harness.Mkbundle(t), "--server", "--models-dir", folder, "--models-max", "2", "-n", "8", "--temp", "0")
	const rest = "team/vectors unloaded, team/talk unloaded, team/rank unloaded, team/other unloaded"
	wantStatuses(t, s, "cut failed, novel unloaded, plain unloaded, plain.gguf unloaded, prying failed, "+rest)
	says(t, s.Stderr.String(), "cannot serve cut: ", "cannot serve prying: ")

	prompt := func(model string) string {
		_, text := s.Fetch(t, "/apply-template", harness.JSON{"model": model, "messages": greeting})
		return text
	}
	says(t, prompt("plain"), "Packed")
	want := result(t, s, "/completion", "plain.gguf")
	for model, cause := range map[string]string{"cut": "cut: ", "novel": "novel", "prying": "cannot read"} {
		wantRefusal(t, s, "/completion", harness.JSON{"model": model, "prompt": "x"}, http.StatusInternalServerError, cause)
	}
	says(t, prompt("talk"), "Talk")
	says(t, prompt("team/other"), "Other")
	if got := statuses(t, s); strings.Count(got, " loaded") != 2 {
		t.Errorf("with --models-max 2 the models are %s", got)
	}

	// A file that is removed stays mapped, and one that is written over is refused.
	if os.Remove(filepath.Join(folder, "plain.gguf")) == nil && os.Truncate(filepath.Join(folder, "plain.bin"), 10) == nil {
		wantRefusal(t, s, "/completion", harness.JSON{"model": "plain", "prompt": "x"}, http.StatusInternalServerError, "was changed")
	}
	if got := result(t, s, "/completion", "plain.gguf"); got != want {
		t.Errorf("loaded again, it gave %s, and at first %s", got, want)
	}
	harness.Run(t, harness.Mkbundle(t), "--server", "--models-dir", t.TempDir()).Refused(t, 1, "holds no bundle")
}

func TestABundleServesItsOwnModelBesideAFolderUntilItIsIdle(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, testmodel.Options{Width: 64, Layers: 1}, "-n", "2", "--temp", "0")
	folder := filepath.Dir(bundle)
	place(t, folder, "vectors.gguf", harness.Model(t, tinyBERT))
	s := harness.Serve(t, bundle, "--models-dir", folder, "--sleep-idle-seconds", "1", "-a", "mine")
	wantStatuses(t, s, "mine unloaded, vectors unloaded")
	want := result(t, s, "/completion", "")
	s.Await(t, &s.Stderr, `model unloaded" model=mine`)
	if got := result(t, s, "/completion", ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnEmbeddingIsAnsweredDuringALongReply(t *testing.T) {
	t.Parallel()
	talk := testmodel.Options{Type: quant.Q8_0, Context: 1 << 17}
	s := harness.Serve(t, harness.Pack(t, "talk="+harness.Model(t, talk), "vectors="+harness.Model(t, tinyBERT), "--no-ptx"), "-t", "1")
	reply := s.Request(t, "/completion", harness.JSON{"prompt": "Once", "ignore_eos": true, "stream": true})
	defer reply.Body.Close()
	_, err := reply.Body.Read(make([]byte, 1))
	must(t, err)
	result(t, s, "/v1/embeddings", "")
	_, metrics := s.Fetch(t, "/metrics", nil)
	says(t, metrics, `llamacpp:requests_processing{model="talk"} 1`)
}

func TestDoctorPlansAsAStartDoes(t *testing.T) {
	t.Parallel()
	recurrent := harness.Bundle(t, testmodel.Options{Architecture: "qwen35", Width: 64}, "--server", "--gpu", "disable")
	several := team(t)
	for _, c := range []struct{ bundle, flags string }{
		{recurrent, ""}, {recurrent, "-np 2"}, {recurrent, "chat"}, {recurrent, "bench -p 4 -n 0"}, {several, "--server"}, {several, "embed"}, {several, "chat"},
	} {
		args := with(strings.Fields(c.flags), "-v", "--port", "0")
		start := harness.Command{Path: c.bundle, Args: args, Stdin: strings.NewReader("Hello")}.Start(t)
		want := start.Await(t, &start.Stderr, `CPU: the embedding.*\ncontext of .*`)[0]
		report := harness.Run(t, c.bundle, with(args, "doctor")...).OK(t)
		says(t, report, strings.Split(want, "\n")...)
	}
}
