package flags

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/sample"
)

func mustParse(t *testing.T, defaults, args string) *Options {
	t.Helper()
	o, err := Parse(nil, strings.Fields(defaults), strings.Fields(args))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestModeChoice(t *testing.T) {
	for _, c := range []struct{ defaults, args, want string }{
		{"", "", ModeChat},
		{"", "--temp 0 chat -n 3", ModeChat},
		{"", "-p chat", ModeCompletion},
		{"", "-f notes.txt", ModeCompletion},
		{"", "-sys bench", ModeChat},
		{"", "-p 64 bench", ModeBench},
		{"", "-f text perplexity", ModePerplexity},
		{"", "chat --server", ModeServer},
		{"--server --port 9000", "", ModeServer},
		{"--server --port 9000", "chat", ModeChat},
		{"--server", "-p hello", ModeCompletion},
		{"chat", "--prompt=hello", ModeCompletion},
		{"-p hello", "", ModeCompletion},
		{"-p hello", "--server", ModeServer},
		{"--server", "chat -p hello", ModeChat},
		{"chat -p Summarize", "-f notes.txt", ModeChat},
		{"", "-p hello tokenize", ModeTokenize},
		{"bench", "-p 64", ModeBench},
		{"perplexity", "-f text", ModePerplexity},
	} {
		if got := mustParse(t, c.defaults, c.args).mode.name; got != c.want {
			t.Errorf("defaults %q and arguments %q chose %s, want %s", c.defaults, c.args, got, c.want)
		}
	}
}

func TestSpellings(t *testing.T) {
	o := mustParse(t, "", "--server -np 4 -ub=64 --ctx_size 1024 -r -np -n -1 -t 3 --ignore-eos -r a,b")
	if o.Server.parallel != 4 || o.Model.Rows != 64 || o.Model.Context != 1024 || o.CPU.Threads != 3 ||
		o.generation.maxTokens != -1 || !o.generation.ignoreEOS || !slices.Equal(o.generation.stop, []string{"-np", "a,b"}) {
		t.Errorf("got %+v", o)
	}
}

func TestUserOverridesDefaults(t *testing.T) {
	o := mustParse(t, "-f packed.txt -n 5 -c 256 -r one -r two --ignore-eos --nothink", "-p typed -n 7 -r three --ignore-eos=false --nothink=false")
	if o.Prompt.Source != (Text{value: "typed", given: true}) || o.generation.maxTokens != 7 || o.Model.Context != 256 ||
		o.generation.ignoreEOS || o.template.reasoning != "" || !slices.Equal(o.generation.stop, []string{"three"}) {
		t.Errorf("got %+v", o)
	}
}

func TestDefaultsKeepTheMeaningOfTheirMode(t *testing.T) {
	o := mustParse(t, "-p hello -n 5 -r STOP -t 3", "bench -d 16")
	if want := (benchOptions{Prompt: 512, Generate: 128, Depth: 16, Repetitions: 5}); !reflect.DeepEqual(o.Bench, want) || o.CPU.Threads != 3 {
		t.Errorf("got %+v on %d threads, want %+v on 3", o.Bench, o.CPU.Threads, want)
	}
}

func TestFlagsOfOtherModesHaveNoEffect(t *testing.T) {
	for args, want := range map[string]string{"chat": "kept", "-p hello": "kept", "bench": "", "--server": "", "perplexity -f text": ""} {
		if o := mustParse(t, "chat --prompt-cache kept", args); o.PromptCache != want {
			t.Errorf("%s has the prompt cache %q, want %q", args, o.PromptCache, want)
		}
	}
	if !mustParse(t, "--server --embedding", "").Model.Embedding || mustParse(t, "--server --embedding", "chat").Model.Embedding {
		t.Error("--embedding must hold for the packed server, and not for the user's chat")
	}
}

func TestOnlyTheUsersUnusedFlagsAreReported(t *testing.T) {
	o := mustParse(t, "--server --host 127.0.0.1", "chat --port 1 --temp 0 --port 2")
	if !slices.Equal(o.Notes, []string{"chat has no use for --port"}) {
		t.Errorf("got %q", o.Notes)
	}
}

func TestRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"--nonsense":                    `unknown flag "--nonsense"`,
		"-n10":                          `unknown flag "-n10"`,
		"hello":                         `"hello" is neither a mode nor a flag`,
		"-n":                            "-n needs a value",
		"-n many":                       `-n "many": want a whole number, -2 or more`,
		"-n 99999999999999999999":       "want a whole number from",
		"-t 100000":                     "from -1 to 1024",
		"-c -1":                         "from 0 to",
		"-ub 0":                         "from 1 to",
		"--port 65536":                  "from 0 to 65535",
		"--host=":                       "want an address",
		"--temp NaN":                    "want a number from 0",
		"--top-p 1.5":                   "from 0 to 1",
		"--seed -2":                     "-1 for a random seed",
		"--ignore-eos=perhaps":          "want true or false",
		"--chat-template llama3":        "Jinja source",
		"--chat-template-kwargs [1]":    "want a JSON object",
		"--chat-template-kwargs null":   "want a JSON object",
		"--prot 80":                     "did you mean --port?",
		"serve":                         "did you mean --server?",
		"--completions csh":             "want bash, zsh or fish",
		"--cli":                         "needs a prompt",
		"perplexity":                    "give -f FILE",
		"perplexity -f text -c 2":       "-c 4 or more",
		"bench -p hello":                `-p "hello": want a whole number`,
		"bench -p 0 -n 0":               "nothing to measure",
		"bench --repetitions 0 --json ": "1 or more",
	} {
		if _, err := Parse(nil, nil, strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestSamplingPrecedence(t *testing.T) {
	metadata := gguf.Metadata{"general.sampling.temp": float32(0.3), "general.sampling.top_k": int32(7), "general.sampling.top_p": float32(0.5)}
	// A flag counts even when it repeats the built-in default.
	request, err := mustParse(t, "--top-k 9", "--temp 0.8 --seed 4294967295").generation.request(metadata)
	if err != nil {
		t.Fatal(err)
	}
	if p := request.Sampling; p.Temperature != 0.8 || p.TopK != 9 || p.TopP != 0.5 || p.MinP != 0.05 || p.Seed != sample.RandomSeed {
		t.Errorf("got %+v", p)
	}
}

// The scanner pairs flags with values before it knows the mode.
func TestASpellingTakesAValueInEveryModeOrInNone(t *testing.T) {
	o := newOptions()
	for _, g := range o.groups {
		for spelling, name := range g.names {
			if _, first := o.lookup(spelling, nil); first.NoOptDefVal != g.Lookup(name).NoOptDefVal {
				t.Errorf("%s differs in the group %s", spelling, g.title)
			}
		}
	}
}

func TestHelpFitsTheMode(t *testing.T) {
	all, bench := mustParse(t, "--server", "--help").Usage("m"), mustParse(t, "", "bench -h").Usage("m")
	for _, g := range newOptions().groups {
		for spelling, name := range g.names {
			if !g.Lookup(name).Hidden && !strings.Contains(all, " "+spelling) {
				t.Errorf("--help lacks %s", spelling)
			}
		}
	}
	if !strings.Contains(bench, "--n-depth N") || !strings.Contains(bench, "--threads") || strings.Contains(bench, "--port") {
		t.Errorf("the help of bench is:\n%s", bench)
	}
}
