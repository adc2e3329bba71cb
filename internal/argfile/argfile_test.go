package argfile

import (
	"slices"
	"strings"
	"testing"
)

var files = map[string][]string{
	"": nil,
	"\uFEFF-m\r\nmodel.gguf\r\n\r\n--host\r\n0.0.0.0\r\n...\r\n": {"-m", "model.gguf", "--host", "0.0.0.0", "..."},

	// One argument on each line.
	"-m\nmy model.gguf\n-p\nIt's $5 # or \"so\"\n...\n": {"-m", "my model.gguf", "-p", `It's $5 # or "so"`, "..."},
	"-p\nDon't\n":             {"-p", "Don't"},
	"-p\nWhat is $HOME for?":  {"-p", "What is $HOME for?"},
	"-j\n{\"type\":\"null\"}": {"-j", `{"type":"null"}`},

	// As in a shell.
	"-m model.gguf # it's this\n# more\n-c 4 ... -t 1": {"-m", "model.gguf", "-c", "4", "...", "-t", "1"},
	"-c\n4 # tokens\n":              {"-c", "4"},
	"-c\n4 -t 1\n":                  {"-c", "4", "-t", "1"},
	"-p\n\"two words\"\n":           {"-p", "two words"},
	`-p 'a\n$B'"\n\x41\101\$\q\0"c`: {"-p", "a\\n$B\nAA$\\q\\0c"},
	"-p a\\ b\\\nc \\\n '' a#b $5":  {"-p", "a bc", "", "a#b", "$5"},
}

func TestParse(t *testing.T) {
	for text, want := range files {
		if got, err := Parse([]byte(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"-c 4\n-p 'open":                "line 2: a quote is not closed",
		`-p "open\`:                     "not closed",
		"--api-key\n$KEY":               "$KEY would be read from the environment",
		`-p "${HOME}/x"`:                "${HOME}",
		"-\x00m\x00":                    "save it as UTF-8",
		strings.Repeat("x", maxBytes+1): "1 MiB",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
	}
}

func TestCut(t *testing.T) {
	value, rest := Cut(strings.Fields("-m a --model_url c -c 4 --model=b ... -m"), "-m", "--model", "--model-url")
	if value != "b" || !slices.Equal(rest, strings.Fields("-c 4 ... -m")) {
		t.Errorf("got %q and %q", value, rest)
	}
}

// Whatever a file parses to, quoting that gives a file which parses to the same.
func FuzzParse(f *testing.F) {
	for text := range files {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		args, err := Parse(data)
		if err != nil {
			return
		}
		var quoted strings.Builder
		for _, arg := range args {
			quoted.WriteString(" '" + strings.ReplaceAll(arg, "'", `'\''`) + "'")
		}
		if again, err := Split(quoted.String()); err != nil || !slices.Equal(again, args) {
			t.Errorf("%q became %q, %v", args, again, err)
		}
	})
}
