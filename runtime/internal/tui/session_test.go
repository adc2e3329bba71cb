package tui

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/runtime/internal/engine"
)

func TestSessionIsSavedAndResumed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chat.json")
	for _, step := range []struct {
		chat        Chat
		input, want string
	}{
		{Chat{System: "S"}, "/context\n", ""},
		{Chat{System: "S"}, "one\ntwo\n/undo\n", "s:S u:one a:k u:two "},
		{Chat{System: "packed"}, "three\n/system T\n/exit\n", "s:S u:one a:k u:three "},
		{Chat{}, "/edit four\n", "s:T u:one a:k u:four "},
		{Chat{System: "U", ReplaceSystem: true}, "five\n", "s:U u:one a:k u:four a:k u:five "},
	} {
		p := &parrot{context: 1000, pieces: []string{"k"}}
		step.chat.Session = path
		if _, _, err := converse(t, p, step.chat, step.input); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(path); (err == nil) != (step.want != "") || step.want != "" && p.prompts[len(p.prompts)-1] != step.want {
			t.Fatalf("%q: the prompts were %q, want %q last; %v", step.input, p.prompts, step.want, err)
		}
	}
}

func TestSessionDestroysNothing(t *testing.T) {
	folder := t.TempDir()
	notes := filepath.Join(folder, "notes.json")
	if err := os.WriteFile(notes, []byte("{\n \"a\": 1,\n}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{notes: "line 3, column 1", folder: "folder", filepath.Join(folder, "no/chat.json"): "does not exist"} {
		p := &parrot{context: 1000}
		if _, _, err := converse(t, p, Chat{Session: path}, "one\n"); err == nil || !strings.Contains(err.Error(), want) || p.prompts != nil {
			t.Errorf("%s: %v after %q", path, err, p.prompts)
		}
	}

	path := filepath.Join(folder, "chat.json")
	first := Chat{Session: path, Output: new(strings.Builder), Notes: new(strings.Builder)}
	(&parrot{context: 1000}).attach(t, &first, "")
	if err := first.begin(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, _, err := converse(t, &parrot{context: 1000}, Chat{Session: path}, "second\n"); err != nil {
		t.Fatal(err)
	}
	_ = first.handle(t.Context(), "first")
	err := first.keepSession(t.Context())
	if kept, _ := os.ReadFile(path); err == nil || !strings.Contains(string(kept), "second") {
		t.Errorf("two chats on one file: %v, and it holds %s", err, kept)
	}
}

func TestSeveralLinesAreNoCommand(t *testing.T) {
	p := &parrot{context: 1000, pieces: []string{"k"}}
	c := Chat{Interactive: true, Output: new(strings.Builder), Notes: new(strings.Builder)}
	p.attach(t, &c, "")
	for _, text := range []string{"/clear\n", "/etc\nis a folder", "/save a\nb"} {
		if isCommand, err := c.command(t.Context(), text); isCommand {
			t.Errorf("%q is a command: %v", text, err)
		}
	}
}

func TestCutNote(t *testing.T) {
	for finish, wants := range map[engine.Finish][2]string{
		engine.FinishEnd: {}, engine.FinishLength: {"", "raise -n"}, engine.FinishStop: {"", "stop string"}, engine.FinishContext: {"-c", "-c"},
	} {
		for constrained, want := range wants {
			if got := CutNote(engine.Result{Finish: finish}, 8, constrained == 1); !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("finish %d, constrained %d: %q", finish, constrained, got)
			}
		}
	}
}
