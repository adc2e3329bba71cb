package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

type batchRecord struct {
	Line           int
	ID             any
	Content, Error string
	FinishReason   string `json:"finish_reason"`
	Tokens         int    `json:"completion_tokens"`
}

func batchRecords(t *testing.T, output string) (records []batchRecord) {
	t.Helper()
	for line := range strings.Lines(output) {
		var r batchRecord
		harness.Decode(t, line, &r)
		if records = append(records, r); r.Line != len(records) {
			t.Fatalf("record %d is %s", len(records), line)
		}
	}
	return records
}

func TestBatchAnswersEachLineAsAChatWould(t *testing.T) {
	t.Parallel()
	bundle := harness.Pack(t, harness.Model(t, tiny), with([]string{"--system-prompt", "Be brief.", "--", "-n", "12", "-c", "512"}, greedy...)...)
	lines := []string{
		"One", "", `{"id": "two", "prompt": "Two", "max_tokens": 3}`, strings.Repeat("long ", 400), `{"messages": "none"}`, "/clear",
		`{"messages": [{"role": "user", "content": "One\n\nWhy?"}], "stream": true}`, `{"prompt": "x", "n": 2}`,
	}
	result := harness.Command{Path: bundle, Args: []string{"batch", "-p", "Why?"}, Stdin: strings.NewReader(strings.Join(lines, "\r\n"))}.Run(t)
	got := batchRecords(t, result.Stdout)
	if len(got) != len(lines) || result.Code != 1 || !strings.Contains(result.Stderr, "3 of 8 lines failed") || !strings.Contains(result.Stderr, "4 of the replies were cut") {
		t.Fatalf("got %+v", result)
	}
	for i, text := range map[int]string{0: "One", 5: "/clear", 6: "One"} {
		if want := letters(chat(t, bundle, text, "-p", "Why?").OK(t)); letters(got[i].Content) != want || want == "" || got[i].FinishReason != "length" {
			t.Errorf("line %d: got %+v, want %q", i+1, got[i], want)
		}
	}
	for i, want := range map[int]string{1: "empty", 3: "context size (512 tokens)", 4: "'messages' must be", 7: "'n' must be 1"} {
		if !strings.Contains(got[i].Error, want) {
			t.Errorf("line %d: got %+v, want %q", i+1, got[i], want)
		}
	}
	if got[2].ID != "two" || got[2].Tokens != 3 {
		t.Errorf("the request gave %+v", got[2])
	}
}

func TestBatchTakesASchemaAndRefusesMistakesAtOnce(t *testing.T) {
	t.Parallel()
	bundle, input := harness.Bundle(t, tiny, "batch"), harness.File(t, "in.txt", []byte("{a\n{b\n"))
	for _, r := range batchRecords(t, harness.Run(t, bundle, "-f", input, "--text", "-j", `{"enum": ["yes", "no"]}`).OK(t)) {
		if r.Content != `"yes"` && r.Content != `"no"` || r.FinishReason != "stop" {
			t.Errorf("got %+v", r)
		}
	}
	harness.Run(t, bundle, "-f", input, "-j", `{"type": "colour"}`).Refused(t, 1, "#/type")
	harness.Run(t, bundle, "-f", input, "-o", input).Refused(t, 1, "not a batch's")
	harness.Run(t, bundle, "-f", input+"x").Refused(t, 1, "in.txtx")
	harness.Run(t, bundle, "-f", t.TempDir()).Refused(t, 1, "folder")
}

func TestKilledBatchResumes(t *testing.T) {
	t.Parallel()
	bundle, output := harness.Bundle(t, tiny, "batch", "-n", "6", "--seed", "1"), filepath.Join(t.TempDir(), "out.jsonl")
	var lines []string
	for i := range 60 {
		lines = append(lines, fmt.Sprintf("Line %d\n", i))
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	process := harness.Command{Path: bundle, Args: []string{"-o", output}, Stdin: reader}.Start(t)
	fmt.Fprint(writer, strings.Join(lines[:25], ""))
	// Answers come while the input is still open.
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if written, _ := os.ReadFile(output); strings.Count(string(written), "\n") == 25 {
			break
		}
	}
	process.Send(t, os.Kill)
	process.Wait(t)

	input := harness.File(t, "in.txt", []byte(strings.Join(lines, "")))
	resumed := harness.Run(t, bundle, "-f", input, "-o", output)
	got, _ := os.ReadFile(output)
	if want := harness.Run(t, bundle, "-f", input, "-np", "1").OK(t); resumed.OK(t) != "" || string(got) != want || !strings.Contains(resumed.Stderr, "answered 35 lines") {
		t.Errorf("%s\n%s\nwant:\n%s", resumed.Stderr, got, want)
	}
	harness.Run(t, bundle, "-f", input, "-o", output, "-sys", "Another.").Refused(t, 1, "line 1 of")
}
