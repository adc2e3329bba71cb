package flags

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// translate rewrites what only llamafile and llama.cpp mean by a layer into our own flags.
func (o *Options) translate(l *layer) error {
	var own []argument
	for _, a := range l.flags {
		renamed, err := l.rename(a)
		if err != nil {
			return err
		}
		for _, a := range renamed {
			if _, flag := o.lookup(a.spelling, nil); flag != nil {
				own = append(own, a)
			} else if err := l.excuse(a); err != nil {
				return err
			}
		}
	}
	l.flags = own
	if l.has("--embedding --embeddings") && l.hasPrompt() && (l.mode == nil || l.mode.name == ModeCompletion) {
		l.mode = modeNamed(ModeEmbed)
	}
	return nil
}

// rename returns the flags that do here what one does there.
func (l *layer) rename(a argument) ([]argument, error) {
	as := func(spelling, value string) argument { return argument{spelling, value, a.pinned} }
	isV2 := slices.Contains(l.words, "--v2")
	switch {
	case spelledAs(promptSpellings, a.spelling) && l.promptIsSystem():
		a.spelling = "--system-prompt"
	case spelledAs(fileSpellings, a.spelling) && l.promptIsSystem():
		a.spelling = "--system-prompt-file"
	case a.spelling == "-s" && isV2:
		a.spelling = "--parallel"
	case a.spelling == "--no-escape":
		a = as("--escape", "false")
	case a.spelling == "--spec-type" && a.value == "none":
		a = as("--no-speculation", "true")
	case a.spelling == "--completion-bash":
		a = as("--completions", "bash")
	case a.spelling == "--listen", a.spelling == "-l" && isV2:
		if _, err := strconv.Atoi(a.value); err == nil {
			return []argument{as("--port", a.value)}, nil
		}
		host, port, err := net.SplitHostPort(a.value)
		if err != nil {
			return nil, fmt.Errorf("%s %.60q: want ADDRESS:PORT", a.spelling, a.value)
		}
		return []argument{as("--host", host), as("--port", port)}, nil
	}
	return []argument{a}, nil
}

// promptIsSystem holds after llamafile's --chat and --server. Our own word
// "chat", like llama.cpp's --single-turn, takes a prompt as a question.
func (l *layer) promptIsSystem() bool {
	answersOnce := slices.ContainsFunc(l.words, func(word string) bool { return spelledAs("chat -st --single-turn", word) })
	return l.mode != nil && (l.mode.name == ModeServer || l.mode.name == ModeChat && !answersOnce)
}

// excuse accepts a foreign flag, unless the answer would not be what it asks for.
func (l *layer) excuse(a argument) error {
	f, _ := findForeign(a.spelling)
	if f.reason == "" || f.isNeutral(a.value) {
		return nil
	}
	if f.essential {
		return fmt.Errorf("%s is not supported: %s", a.spelling, f.reason)
	}
	l.notes = append(l.notes, fmt.Sprintf("%s has no effect: %s", a.spelling, f.reason))
	return nil
}

// A foreignFlag is a set of flags of llamafile or llama.cpp that have no flag here.
type foreignFlag struct {
	spellings string
	shape     shape
	// reason says what we lack. Without one, the flag makes no difference here.
	reason string
	// essential is set if going on without the feature would give another answer.
	essential bool
	// neutral lists the values that ask for nothing.
	neutral string
}

type shape int

const (
	bare shape = iota
	valued
	switched // followed by on, off or auto in llama.cpp, and bare in llamafile 0.9
)

func (f foreignFlag) takes(word string) bool {
	return f.shape == valued || f.shape == switched && spelledAs("on off auto true false 0 1", word)
}

func (f foreignFlag) absent() string {
	if f.shape == valued {
		return ""
	}
	return "on"
}

func (f foreignFlag) isNeutral(value string) bool {
	if number, err := strconv.ParseFloat(value, 64); err == nil {
		value = strconv.FormatFloat(number, 'g', -1, 64)
	}
	return spelledAs(f.neutral, cmp.Or(strings.ToLower(value), "none"))
}

func findForeign(spelling string) (foreignFlag, bool) {
	for _, f := range foreignFlags {
		if spelledAs(f.spellings, spelling) {
			return f, true
		}
	}
	return foreignFlag{}, false
}

const (
	noTurns = "chat formats turns with a template; --chat-template gives it another"
	noShift = "a full context ends a reply, and chat forgets its oldest turns"
)

var foreignFlags = []foreignFlag{
	// These are renamed.
	{spellings: "--no-escape --completion-bash"},
	{spellings: "--listen", shape: valued},

	// These make no difference.
	{spellings: `--nobrowser --nologo --ascii --fast --precise --tinyblas --iq --jinja --no-display-prompt --silent-prompt
		-cb --cont-batching -nocb --no-cont-batching -kvu --kv-unified -no-kvu --no-kv-unified --no-context-shift --swa-full
		--mmap --no-mmap --warmup --no-warmup --repack -nr --no-repack --metrics --slots --props --cache-prompt --ui --webui
		--prompt-cache-all --no-mmproj-offload --simple-io -mli --multiline-input --no-perf --no-show-timings
		--log-prefix --log-timestamps --offline --ids --stdin --no-penalize-nl`},
	{spellings: "-fa --flash-attn -co --color --log-colors -fit --fit", shape: switched},
	{spellings: `-b --batch-size -tb --threads-batch --threads-http -cram --cache-ram --cache-reuse -ctxcp --ctx-checkpoints
		-sps --slot-prompt-similarity --prio --poll -lv --verbosity --log-verbosity`, shape: valued},

	// These change speed, memory or logs, so a run goes on without them.
	{spellings: "--mlock", reason: "weights are mapped, and never locked in memory"},
	{spellings: "-lm --load-mode", shape: valued, neutral: "auto mmap", reason: "weights are mapped, and never locked in memory"},
	{spellings: "--numa", shape: valued, reason: "threads are not bound to nodes; use numactl"},
	{spellings: "-sm --split-mode", shape: valued, neutral: "layer", reason: "GPUs share a model by layers; see --tensor-split"},
	{spellings: "-dev --device", shape: valued, reason: "choose GPUs with --gpu, CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES"},
	{spellings: "-ot --override-tensor", shape: valued, reason: "tensors cannot be placed by name; see --cpu-moe"},
	{spellings: "--spec-type --draft --draft-max --draft-min --spec-draft-n-max --spec-draft-p-min -ngld", shape: valued,
		reason: "the kind of drafter and the length of drafts are chosen by themselves"},
	{spellings: "--context-shift", reason: noShift},
	{spellings: "--keep", shape: valued, neutral: "0", reason: noShift},
	{spellings: "--display-prompt --verbose-prompt", reason: "the prompt is never printed; tokenize shows its tokens"},
	{spellings: "--log-file", shape: valued, reason: "logs go to standard error"},
	{spellings: "--path", shape: valued, reason: "only the built-in page is served"},
	{spellings: "--slot-save-path", shape: valued, reason: "the server saves no state"},
	{spellings: "--no-slots", reason: "/slots holds no prompts, and is always served"},
	{spellings: "--no-jinja", reason: "templates are always Jinja"},

	// Without these the answer would be another.
	{spellings: "--audio", shape: valued, essential: true, neutral: "none", reason: "models take no sound"},
	{spellings: "--lora --lora-scaled --lora-base --control-vector", shape: valued, essential: true, reason: "merge the adapter into the weights first"},
	{spellings: "-hf -hfr --hf-repo -hff --hf-file -mu --model-url", shape: valued, essential: true,
		reason: "a bundle downloads nothing; use mkbundle run hf:OWNER/NAME"},
	{spellings: "--tfs --cfg-scale", shape: valued, essential: true, neutral: "1", reason: "--help lists the samplers that there are"},
	{spellings: "-l --logit-bias", shape: valued, essential: true, reason: "send logit_bias in a request to --server"},
	{spellings: "-i --interactive -if --interactive-first --in-prefix-bos -ins --instruct -cml --chatml", essential: true, reason: noTurns},
	{spellings: "--in-prefix --in-suffix", shape: valued, essential: true, neutral: "none", reason: noTurns},
	{spellings: "-sp --special", essential: true, reason: "control tokens are never printed"},
	{spellings: "--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx --override-kv", shape: valued, essential: true,
		neutral: "0", reason: "the model's own metadata always applies"},
}
