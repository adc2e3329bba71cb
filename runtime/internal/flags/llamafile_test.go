package flags

import (
	"slices"
	"strings"
	"testing"
)

func TestCommandLinesOfLlamafile(t *testing.T) {
	for args, want := range map[string]string{
		"--server --nobrowser -ngl 9999 --host 127.0.0.1 -c 0 -cb -np 2 --embedding --no-mmap":   ModeServer,
		"-fa --server -b 2048 --jinja --metrics -kvu --cache-ram 0 --load-mode mmap -sm layer":   ModeServer,
		"--cli -m w.gguf --temp 0 -e -r X --silent-prompt --log-disable -f /dev/stdin -fa on":    ModeCompletion,
		"--mirostat 0 --typical 1.0 --color -p hello --no-display-prompt --fast --gpu DISABLE":   ModeCompletion,
		"-no-cnv --prompt_cache c --prompt-cache-all --no-escape -p hello --keep 0 --tinyblas":   ModeCompletion,
		"--nologo --ascii --chat --nothink -ctk q8_0 --no-warmup --spec-type none --unsecure -v": ModeChat,
		"--embedding -p hello": ModeEmbed,
	} {
		if o := mustParse(t, "", args); o.mode.name != want || len(o.Notes) > 0 {
			t.Errorf("%s chose %s with the notes %q", args, o.mode.name, o.Notes)
		}
	}
}

func TestWhatAPromptIs(t *testing.T) {
	for args, want := range map[string][2]string{
		"--chat -p a": {"a", ""}, "-p a --server": {"a", ""}, "-cnv -p a": {"a", ""}, "chat -p a": {"", "a"}, "-st -cnv -p a": {"", "a"},
	} {
		if o := mustParse(t, "", args); [2]string{o.system.value, o.Question.Text.value} != want {
			t.Errorf("%s gave the system prompt %q and the question %q", args, o.system.value, o.Question.Text.value)
		}
	}
	if o := mustParse(t, "-p story", "chat"); o.Question.Given() {
		t.Error("the prompt of a packed completion became a question")
	}
}

func TestVersionTwoServer(t *testing.T) {
	if o := mustParse(t, "", "-s 3 -l [::1]:9000 --server --v2").Server; o.parallel != 3 || o.Host != "::1" || o.Port != 9000 {
		t.Errorf("got %+v", o)
	}
}

func TestLackingFeaturesAreNamed(t *testing.T) {
	for _, args := range []string{"--tfs 0.5", "--audio a.wav", "--lora a.gguf", "-i", "-l 5+1", "-hf a/b"} {
		_, err := Parse(nil, nil, strings.Fields(args))
		if want := strings.Fields(args)[0] + " is not supported: "; err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gave %v", args, err)
		}
	}
	if o := mustParse(t, "--mlock", "-sm row"); len(o.Notes) != 1 || !strings.HasPrefix(o.Notes[0], "-sm has no effect: ") {
		t.Errorf("got %q", o.Notes)
	}
}

func TestNoForeignFlagIsOneOfOurs(t *testing.T) {
	o := newOptions()
	for _, f := range foreignFlags {
		for spelling := range strings.FieldsSeq(f.spellings) {
			if _, flag := o.lookup(spelling, nil); flag != nil || modeChosenBy(spelling) != nil {
				t.Errorf("%s is both", spelling)
			}
		}
	}
	for variable, spelling := range environmentFlags {
		if _, flag := o.lookup(spelling, nil); flag == nil {
			t.Errorf("%s sets %s, which is no flag", variable, spelling)
		}
	}
}

func TestPrecedenceOfLayers(t *testing.T) {
	environment := []string{"LLAMA_ARG_PORT=1", "LLAMA_ARG_THREADS=1", "LLAMA_ARG_UBATCH=1", "LLAMA_ARG_HOST=", "LLAMA_ARG_MODEL=m", "PORT=9"}
	o, err := Parse(environment, strings.Fields("--server -t 2 -ub 2 -r ... ... -c 64"), strings.Fields("-ub 3 --ctx-size 3"))
	if err != nil {
		t.Fatal(err)
	}
	if got := []int{o.Server.Port, o.CPU.Threads, o.Model.Rows, o.Model.Context}; !slices.Equal(got, []int{1, 2, 3, 64}) || o.Weights != "" {
		t.Errorf("got %v and the model %q", got, o.Weights)
	}
	if !slices.Equal(o.Notes, []string{"the bundle pins -c, so yours has no effect"}) {
		t.Errorf("got %q", o.Notes)
	}
	if _, err := Parse([]string{"LLAMA_ARG_PORT=x"}, nil, nil); err == nil || !strings.Contains(err.Error(), "in LLAMA_ARG_PORT") {
		t.Errorf("got %v", err)
	}
}
