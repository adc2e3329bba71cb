package tui

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func wantNotes(t *testing.T, notes string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(notes, phrase) {
			t.Errorf("the notes lack %q:\n%s", phrase, notes)
		}
	}
}

// inFolder moves the test into a new folder with these files.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCommandsShapeTheNextPrompt(t *testing.T) {
	inFolder(t, map[string]string{"a b": "```"})
	for script, want := range map[string]string{
		"1;2;/undo;3":                     "s:S u:1 a:k u:3 ",
		"1;2;/regen":                      "s:S u:1 a:k u:2 ",
		"1;/regen;2":                      "s:S u:1 a:k u:2 ",
		"1;/clear;2":                      "s:S u:2 ",
		"1;/system T;2":                   "s:T u:1 a:k u:2 ",
		`/system "";1`:                    "u:1 ",
		"1;/push;2;/push;3;/pop;/pop;4":   "s:S u:1 a:k u:4 ",
		"1;2;/push;/undo;3;/pop;4":        "s:S u:1 a:k u:2 a:k u:4 ",
		"/read 'a b';1;2":                 "s:S u:a b:\n``````\n```\n``````\n\n1 a:k u:2 ",
		"/read a b;/undo;1":               "s:S u:1 ",
		"1;/save f;2;/save f;/load f;3":   "s:S u:1 a:k u:2 a:k u:3 ",
		"1;/save g;/system T;2;/load g;3": "s:S u:1 a:k u:3 ",
		"/usr/bin?;/exit;2":               "s:S u:/usr/bin? ",
	} {
		p := &parrot{context: 1000, pieces: []string{"k"}}
		if _, _, err := converse(t, p, Chat{System: "S"}, strings.ReplaceAll(script, ";", "\n")); err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		if got := p.prompts[len(p.prompts)-1]; got != want {
			t.Errorf("%s ended with the prompt %q, want %q", script, got, want)
		}
	}
}

func TestAFileWaitsForAMessageThatFits(t *testing.T) {
	inFolder(t, map[string]string{"f": "text"})
	p := &parrot{context: 100}
	if _, _, err := converse(t, p, Chat{Interactive: true}, "/read f\n"+strings.Repeat("x", 90)+"\n1\n"); err != nil {
		t.Fatal(err)
	}
	wantPrompts(t, p, "u:f:\n```\ntext\n```\n\n1 ")
}

func TestRegeneratingChangesTheSeed(t *testing.T) {
	p := &parrot{context: 1000}
	_, _, err := converse(t, p, Chat{}, "1\n/regen\n/regen\n")
	if a, b, c := p.requests[0].Sampling.Seed, p.requests[1].Sampling.Seed, p.requests[2].Sampling.Seed; a == b || b == c || err != nil {
		t.Errorf("got the seeds %d, %d and %d, and %v", a, b, c, err)
	}
}

func TestRefusedCommandsChangeNothing(t *testing.T) {
	const header = `{"format": "mkbundle-chat", "version": `
	inFolder(t, map[string]string{
		"notes": "precious", "long": strings.Repeat("x", 100), "cut": header + "1, ", "later": header + `3, "messages": 0}`,
		"odd": header + `1, "messages": [{"role": "user", "content": "a"}]}`,
	})
	for command, want := range map[string]string{
		"/udno": "did you mean /undo?", "/nonsense": "/help lists them", "/clear all": "takes nothing", "/save": "needs the name",
		"/pop": "/push makes one", "/read missing": "missing", "/read long": "the context holds 100", "/set x 1": "no setting x",
		"/save notes": "notes exists", "/save later": "later exists", "/save no/folder": "no/folder",
		"/load cut": "damaged", "/load later": "version 3", "/load odd": "message 1",
	} {
		p := &parrot{context: 100, pieces: []string{"k"}}
		_, notes, err := converse(t, p, Chat{Interactive: true}, "1\n"+command+"\n2\n")
		if err != nil {
			t.Fatal(err)
		}
		wantNotes(t, notes, "error: ", want)
		wantPrompts(t, p, "u:1 ", "u:1 a:k u:2 ")
	}
	if text, _ := os.ReadFile("notes"); string(text) != "precious" {
		t.Errorf("a file was replaced by %q", text)
	}
}

func TestAnotherChatIsReplacedOnlyAfterAWarning(t *testing.T) {
	const old = `{"format": "mkbundle-chat", "version": 1, "messages": []}`
	for script, replaced := range map[string]bool{"1;/save f": false, "1;/save f;/save f": true, "/load ./f;1;/save f": true} {
		inFolder(t, map[string]string{"f": old})
		_, notes, err := converse(t, &parrot{context: 100}, Chat{Interactive: true}, strings.ReplaceAll(script, ";", "\n"))
		if text, _ := os.ReadFile("f"); err != nil || (string(text) != old) != replaced {
			t.Errorf("%s left %s, with %q and %v", script, text, notes, err)
		}
	}
}

// The fixture is never edited: users have files like it.
func TestSavedVersionOne(t *testing.T) {
	p, again := &parrot{context: 1000}, filepath.Join(t.TempDir(), "again.json")
	if _, _, err := converse(t, p, Chat{}, "/load testdata/chat-v1.json\n/save "+again+"\n2\n"); err != nil {
		t.Fatal(err)
	}
	wantPrompts(t, p, "s:S u:<語>\n a:Blue u:2 ")
	want, _ := os.ReadFile("testdata/chat-v1.json")
	if got, err := os.ReadFile(again); err != nil || !bytes.Equal(got, want) {
		t.Errorf("saved again, it is %s, %v", got, err)
	}
}

func TestSavedVersionTwo(t *testing.T) {
	again := filepath.Join(t.TempDir(), "again.json")
	if _, _, err := converse(t, &parrot{context: 1000}, Chat{}, "/load testdata/chat-v2.json\n/save "+again+"\n"); err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile("testdata/chat-v2.json")
	if got, err := os.ReadFile(again); err != nil || !bytes.Equal(got, want) {
		t.Errorf("saved again, it is %s, %v", got, err)
	}
}

func TestCompletion(t *testing.T) {
	inFolder(t, map[string]string{"one": "", "other": "", ".hidden": ""})
	c := &Chat{Settings: []Setting{{Names: []string{"temp"}}, {Names: []string{"seed"}}}}
	for text, want := range map[string][]string{
		"/re": {"/regen ", "/read "}, "/set t": {"/set temp "}, "/read ": {"/read one", "/read other"},
		"/load ./.h": {"/load ./.hidden"}, "word": nil, "/clear o": nil,
	} {
		start, got := c.complete(text)
		for i := range got {
			got[i] = text[:start] + got[i]
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestUndoTakesBackClear(t *testing.T) {
	p := &parrot{context: 100, pieces: []string{"k"}}
	if _, _, err := converse(t, p, Chat{Interactive: true}, "1\n/clear\n/clear\n2\n/undo\n/undo\n3\n"); err != nil {
		t.Fatal(err)
	}
	wantPrompts(t, p, "u:1 ", "u:2 ", "u:1 a:k u:3 ")
}
