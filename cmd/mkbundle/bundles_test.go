package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// do runs the packer, and returns all that it says.
func (w *workspace) do(line string, more ...string) string {
	w.Helper()
	command := w.command(w.packer, append(words(line), more...)...)
	code, stdout, stderr := w.finish(command, command.Run())
	if code != 0 {
		w.Fatalf("%s: exit code %d: %s", line, code, stderr)
	}
	return stdout + stderr
}

func (w *workspace) refuses(line, want string) {
	w.Helper()
	w.fails(exitFailure, want, w.packer, words(line)...)
}

func (w *workspace) inspect() (i inspection) {
	w.Helper()
	if err := json.Unmarshal([]byte(w.do("inspect --json model.bin")), &i); err != nil {
		w.Fatal(err)
	}
	return i
}

// writeKeys writes NAME.pem and NAME.pub as a Windows editor would save them.
func (w *workspace) writeKeys(name string) {
	public, private, _ := ed25519.GenerateKey(nil)
	secret, _ := x509.MarshalPKCS8PrivateKey(private)
	known, _ := x509.MarshalPKIXPublicKey(public)
	for extension, block := range map[string]*pem.Block{".pem": {Type: "PRIVATE KEY", Bytes: secret}, ".pub": {Type: "PUBLIC KEY", Bytes: known}} {
		w.write(name+extension, []byte("\ufeff"+strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")))
	}
}

func wantAll(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func TestInspectAndExtract(t *testing.T) {
	w := newWorkspace(t)
	w.write("terms", []byte("As is.\r\n"))
	w.write("story.txt", []byte("hello"))
	w.do("create model.gguf -o model.bin --license terms --add story.txt --system-prompt", "Be\x1b[2J brief", "--", "-f", "/zip/story.txt", "-n", "8")
	text := w.do("inspect model.bin")
	wantAll(t, text, "(llama)", "Q8_0", w.sum("model.gguf"), target,
		"-f /zip/story.txt -n 8", `"Be\x1b[2J brief"`, "LICENSE, 8 bytes", "Signature  none")
	if got, want := w.succeeds(w.path("model.bin"), "--temp", "0", "--ignore-eos"), w.succeeds(w.packer, words("run model.gguf "+completion)...); got != want {
		t.Errorf("with its own prompt file the bundle says %q, want %q", got, want)
	}

	w.do("extract model.bin")
	for name, digest := range w.inspect().Members {
		if w.sum("model-files/"+name) != digest.SHA256 {
			t.Errorf("%s changed", name)
		}
	}
	if !bytes.Equal(w.read("model-files/LICENSE"), w.read("terms")) {
		t.Error("the licence changed")
	}
	w.refuses("extract model.bin -o . model.gguf", "model.gguf exists")
	w.refuses("extract model.bin ../story.txt", "no member")
	w.refuses("inspect model.gguf", "not a bundle")

	outside := t.TempDir()
	if err := os.Symlink(outside, w.path("kernels")); err != nil {
		t.Fatal(err)
	}
	w.refuses("extract model.bin -o . kernels/cuda/kernels.cu", "escapes")
	if escaped, _ := os.ReadDir(outside); len(escaped) > 0 {
		t.Errorf("%v was written through a link", escaped)
	}
}

func TestSigningAndDamage(t *testing.T) {
	w := newWorkspace(t)
	w.writeKeys("ours")
	w.writeKeys("theirs")
	w.do("create model.gguf -o model.bin --sign ours.pem")
	wantAll(t, w.do("verify model.bin --key ours.pub"), "intact, and signed with the key in ours.pub")
	wantAll(t, string(w.read("ours.pub")), "\n"+w.inspect().Signer+"\r")
	w.refuses("verify model.bin --key theirs.pub", "signed with another key")
	w.refuses("verify model.bin --key ours.pem", "-pubout")
	w.refuses("create model.gguf -o out --sign ours.pub", "openssl genpkey")
	w.refuses("create model.gguf -o ours.pem --sign ours.pem", "same file as the input")

	wantAll(t, w.do("update model.bin -o new.bin"), "old signature")
	w.refuses("verify new.bin --key ours.pub", "not signed")

	data := w.read("model.bin")
	data[bytes.Index(data, w.read("model.gguf"))+len(w.read("model.gguf"))-1] ^= 1
	w.write("bad.bin", data)
	for _, line := range []string{"verify bad.bin", "extract bad.bin", "update bad.bin", "create bad.bin -o out"} {
		w.refuses(line, "bad.bin: the bundle is damaged: model.gguf")
	}
}

func TestUpdateChangesOnlyWhatIsNamed(t *testing.T) {
	w := newWorkspace(t)
	w.write("notes", []byte("kept"))
	w.write("template", []byte("\ufeff{{ messages[0].content }}\r\n{{ messages[1].content }}\r\n"))
	w.do("create model.gguf -o model.bin --add notes --system-prompt old -- -sys older -n 8")
	first := w.read("model.bin")
	if err := os.Chmod(w.path("model.bin"), 0o700); err != nil {
		t.Fatal(err)
	}
	w.do("update model.bin")
	w.do("update model.bin -o ./model.bin")
	if info, _ := os.Stat(w.path("model.bin")); !bytes.Equal(w.read("model.bin"), first) || info.Mode() != 0o700 {
		t.Errorf("an update to the same version changed the bundle, or its mode to %v", info.Mode())
	}

	w.do("update model.bin --keep-runtime --system-prompt new --chat-template-file template")
	if i := w.inspect(); i.SystemPrompt != "new" || !slices.Equal(i.Arguments, words("-n 8")) || i.Members["notes"].Size != 4 {
		t.Errorf("it now has %+v", i)
	}
	chat := w.command(w.path("model.bin"), words("chat --temp 0 --ignore-eos")...)
	chat.Stdin = strings.NewReader("Hi\n")
	_, got, _ := w.finish(chat, chat.Run())
	plain := w.command(w.packer, words("run model.gguf chat --temp 0 --ignore-eos -n 8 -sys new --chat-template-file template")...)
	plain.Stdin = strings.NewReader("Hi\n")
	if _, want, _ := w.finish(plain, plain.Run()); got != want || len(got) < 2 {
		t.Errorf("the chat says %q, want %q", got, want)
	}

	w.do("update model.bin --remove chat-template.jinja --system-prompt old -- -sys older -n 8")
	if !bytes.Equal(w.read("model.bin"), first) {
		t.Error("undoing the changes gave another bundle")
	}
	w.do("create model.bin -o again.bin")
	if !bytes.Equal(w.read("again.bin"), first) {
		t.Error("a bundle made of the bundle differs from it")
	}
	w.refuses("update model.bin --remove absent", "no file")
}

func TestBadFilesAndRuntimesAreRefused(t *testing.T) {
	w := newWorkspace(t)
	w.write("broken", []byte("{% if %}"))
	w.write("latin1", []byte("caf\xe9"))
	w.write("large", nil)
	if err := os.Truncate(w.path("large"), maxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"--chat-template-file broken": "template",
		"--system-prompt-file latin1": "save it as UTF-8",
		"--license absent":            "cannot read absent: no such file",
		"-- -f /zip/absent":           "--add carries one",
		"--add .":                     "is a directory",
		"--add large":                 "may take 64",
		"--add model.gguf":            "is taken",
		"--add broken --add ./broken": "is taken",
		"--runtime broken":            "not an mkbundle executable",
		"--target all":                "make install",
	} {
		w.refuses("create model.gguf -o out "+flags, want)
	}
}

func TestANewSystemPromptReplacesEverySpellingOfTheOld(t *testing.T) {
	for old, want := range map[string]string{
		"--chat -p old -n 8": "--chat -n 8", "-f old --server": "--server", "--system_prompt=old": "",
		"chat -p question": "chat -p question", "-p story": "-p story",
	} {
		if got := withoutOverriding(words(old), map[string][]byte{systemMember: nil}); strings.Join(got, " ") != want {
			t.Errorf("%s became %q, want %s", old, got, want)
		}
	}
}

func TestDefaultsWithoutEffectAreNamed(t *testing.T) {
	w := newWorkspace(t)
	wantAll(t, w.do("create model.gguf -o model.bin -- --server --path ui"), "--path has no effect")
}

func (w *workspace) sum(name string) string { return fmt.Sprintf("%x", sha256.Sum256(w.read(name))) }
