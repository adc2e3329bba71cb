package main

import (
	"strings"
	"testing"
)

// notes returns the standard error of a command that succeeds.
func (w *workspace) notes(program, line string) string {
	w.Helper()
	command := w.command(program, words(line)...)
	code, _, stderr := w.finish(command, command.Run())
	if code != 0 {
		w.Fatalf("%s: exit code %d: %s", line, code, stderr)
	}
	return stderr
}

func TestTrapsGetANote(t *testing.T) {
	w := newWorkspace(t)
	w.write("keys", []byte("hush"))
	w.write("tls.pem", []byte("-----BEGIN PRIVATE KEY-----"))
	for _, c := range []struct{ line, wants string }{
		{"create model.gguf -o x.exe -- --server --api_key=hush -c 64", "--target windows/amd64|key of --api-key is packed in clear"},
		{"create x.exe -o copy", "come from x.exe: --server -c 64 --api-key (hidden)|in clear"},
		{"create x.exe -o copy -- chat", "replace all the old defaults|required an API key"},
		{"update x.exe -o copy -- --server --port 9000", "which were: --server -c 64 --api-key (hidden)|required an API key"},
		{"update copy --add keys --add tls.pem -- --server --port 9000 --api-key-file /zip/keys", "key in keys is|key in tls.pem is"},
		{"create model.gguf -o other -- -m model.gguf", "run the file model.gguf"},
	} {
		got, wants := w.notes(w.packer, c.line), strings.Split(c.wants, "|")
		others := 1 + strings.Count(got, "will need glibc") // A test binary is stripped.
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.Contains(got, "hush") || strings.Count(got, "\n") != len(wants)+others {
				t.Errorf("%s says %q; want %q", c.line, got, wants)
			}
		}
	}
	for defaults, want := range map[string]string{
		"-m /zip/model.gguf": "needs no -m", "--mmproj=/zip/keys": "--mmproj FILE before", "chat --session /zip/keys": "on the disk",
		"--grammar_file=/zip/absent": "no such file", "chat --image /zip/absent": "no such file",
	} {
		w.fails(exitFailure, want, w.packer, words("create model.gguf -o out --add keys -- "+defaults)...)
	}
}

func TestABundleSaysWhatIsPackedAndWhatGoesUnused(t *testing.T) {
	w := newWorkspace(t)
	w.succeeds(w.packer, "create", "a=model.gguf", "-o", "out", "--system-prompt", "Be\x1b brief.", "--args", "a=--top-k 3",
		"--", "--server", "--api-key", "hush", "--port", "9000", "--no-ui", "...", "-n", "2")
	help := strings.Join(words(w.succeeds(w.path("out"), "--help")), " ")
	for _, want := range []string{
		"APIs (the default)", "free one (packed default: 9000)", "Packed defaults of a: --top-k 3",
		`Packed defaults: --server --system-prompt "Be\x1b brief." --api-key (hidden) --port 9000 --no-ui -n 2 (pinned)`,
	} {
		if !strings.Contains(help, want) || strings.Contains(help, "hush") || strings.Contains(help, "8080)") {
			t.Errorf("--help lacks %q: %s", want, help)
		}
	}
	for line, want := range map[string]string{
		"-p Hi":                             "without the packed system prompt",
		`-p Hi -j {"const":"abcdefghij"}`:   "raise -n",
		`chat Hi -j {"const":"abcdefghij"}`: "cut short at 2 tokens",
	} {
		if got := w.notes(w.path("out"), line); !strings.Contains(got, want) {
			t.Errorf("%s says %q, without %q", line, got, want)
		}
	}
	w.write("schema.json", []byte("{\r\n  \"type\": object\r\n}"))
	w.fails(exitFailure, `"schema.json" is invalid JSON: line 2, column 11`, w.path("out"), words("chat Hi -jf schema.json")...)
	w.fails(exitUsage, "in quotes", w.path("out"), words("chat what is this")...)
}

func TestModelFolderAsWindowsSavesIt(t *testing.T) {
	w := newWorkspace(t)
	folder := newFolder(t, "llama3")
	folder["chat_template.jinja"] = []byte("{{ messages[0].content }}")
	w.succeeds(w.packer, "create", folder.Write(t), "-o", "plain.gguf")
	for _, name := range []string{"chat_template.jinja", "config.json"} {
		wide := []byte("\xff\xfe")
		for _, ascii := range folder[name] {
			wide = append(wide, ascii, 0)
		}
		folder[name] = wide
	}
	if w.succeeds(w.packer, "create", folder.Write(t), "-o", "wide.gguf"); string(w.read("wide.gguf")) != string(w.read("plain.gguf")) {
		t.Error("UTF-16 gives another model")
	}
	folder["chat_template.jinja"] = folder["chat_template.jinja"][2:]
	w.fails(exitFailure, "chat_template.jinja: it is not Unicode text", w.packer, "create", folder.Write(t), "-o", "out")
	folder["config.json"] = []byte("{\n\"a\": 1,\n}")
	w.fails(exitFailure, "line 3, column 1", w.packer, "create", folder.Write(t), "-o", "out")
}
