package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/server"
)

// echo answers with the request itself.
func echo(_ context.Context, request []byte) (server.Answer, error) {
	return server.Answer{Content: strings.TrimSpace(string(request)), FinishReason: "stop"}, nil
}

func run(t rapid.TB, j Job, input string) (records []record, done Tally) {
	var output bytes.Buffer
	done, err := j.Run(context.Background(), NewLines(strings.NewReader(input)), &output, Tally{})
	if err != nil {
		t.Fatal(err)
	}
	for text := range bytes.Lines(output.Bytes()) {
		var r record
		if err := json.Unmarshal(text, &r); err != nil || r.Line != len(records)+1 || (r.Answer == nil) == (r.Error == "") {
			t.Fatalf("record %d is %s (%v)", len(records)+1, text, err)
		}
		records = append(records, r)
	}
	return records, done
}

var lineCases = []struct{ line, id, want string }{
	{`"Hi", she said`, "", `{"messages":[{"content":"\"Hi\", she said\n\nWhy?","role":"user"}]}`},
	{` {"id": 7, "messages": []}`, "7", `{"id": 7, "messages": []}`},
	{`{"prompt": "a\nb", "json_schema": {"title": "<"}}`, "", `{"json_schema":{"title":"<"},"messages":[{"content":"a\nb\n\nWhy?","role":"user"}]}`},
	{`{"custom_id": "x", "url": "/v1/chat/completions", "body": {"messages": [1]}}`, `"x"`, `{"messages": [1]}`},
	{`{"custom_id": "y", "url": "/v1/embeddings", "body": {}}`, `"y"`, "only /v1/chat/completions"},
	{`{"messages": [`, "", "not valid JSON"},
	{`{"id": null, "title": "A record"}`, "null", "--text"},
	{`{"prompt": ["a"]}`, "", `a text in "prompt"`},
	{"caf\xe9", "", "UTF-8"},
	{" \t", "", "empty"},
}

func TestKindsOfLine(t *testing.T) {
	input := "\ufeff"
	for _, c := range lineCases {
		input += c.line + "\r\n"
	}
	records, done := run(t, Job{Answer: echo, Parallel: 3, Instruction: "Why?"}, input)
	if want := (Tally{Done: len(lineCases), Failed: 5}); done != want {
		t.Fatalf("got %+v, want %+v", done, want)
	}
	for i, c := range lineCases {
		if r := records[i]; string(r.ID) != c.id || r.Answer != nil && r.Content != c.want || r.Answer == nil && !strings.Contains(r.Error, c.want) {
			t.Errorf("%s: got the id %s, %+v and %q; want %s", c.line, r.ID, r.Answer, r.Error, c.want)
		}
	}
	if records, _ = run(t, Job{Answer: echo, Parallel: 1, AllText: true}, "\xff\xfe{\x00\r\x00\n\x00b\x00"); len(records) != 2 || !strings.Contains(records[0].Content, `"content":"{"`) {
		t.Errorf("UTF-16 as text gave %+v", records)
	}
}

func TestOverlongLineIsSkippedWhole(t *testing.T) {
	lines := NewLines(strings.NewReader(strings.Repeat("a", 200_000) + "\nb"))
	lines.limit = 100_000
	first, _ := lines.next()
	if second, err := lines.next(); !first.tooLong || first.text != "" || second != (line{number: 2, text: "b"}) {
		t.Errorf("got %v, then %v, %v", first.tooLong, second, err)
	}
}

func checkOneRecordForEachLine(t rapid.TB, input string) {
	input = "a" + input // no byte order mark
	want := strings.Count(strings.TrimSuffix(input, "\n"), "\n") + 1
	counted, _ := NewLines(strings.NewReader(input)).Count()
	if records, _ := run(t, Job{Answer: echo, Parallel: 2}, input); len(records) != want || counted != want {
		t.Fatalf("%d lines were counted as %d, and got %d records", want, counted, len(records))
	}
}

func TestEveryLineGetsOneRecord(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\n", "\r", "{", "}", `"id":`, `"body":`, `"prompt":`, `"messages":`, `"a"`, ",", "\xff", " "})
	rapid.Check(t, func(t *rapid.T) {
		checkOneRecordForEachLine(t, strings.Join(rapid.SliceOf(pieces).Draw(t, "input"), ""))
	})
}

func FuzzLines(f *testing.F) {
	for _, c := range lineCases {
		f.Add("\n" + c.line)
	}
	f.Fuzz(func(t *testing.T, input string) { checkOneRecordForEachLine(t, input) })
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, "more\n"), nil }

func TestSlowLineHoldsUpOnlySoMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const parallel = 4
		var begun, running, most atomic.Int32
		failure := errors.New("the GPU is gone")
		j := Job{Parallel: parallel, Answer: func(ctx context.Context, request []byte) (server.Answer, error) {
			begun.Add(1)
			if n := running.Add(1); n == parallel {
				most.Store(n)
			}
			defer running.Add(-1)
			if time.Sleep(time.Second); bytes.Contains(request, []byte("slow")) {
				time.Sleep(time.Hour)
				return server.Answer{}, failure
			}
			return echo(ctx, request)
		}}
		var output strings.Builder
		done, err := j.Run(t.Context(), NewLines(io.MultiReader(strings.NewReader("quick\nslow\n"), endless{})), &output, Tally{})
		if !errors.Is(err, failure) || done.Done != 1 || strings.Count(output.String(), "\n") != 1 {
			t.Errorf("got %+v, %v and %s", done, err, &output)
		}
		if begun.Load() != 2+parallel*lookAhead || most.Load() != parallel {
			t.Errorf("%d lines were begun, at most %d at once", begun.Load(), most.Load())
		}
	})
}

// resume runs a job into a file that holds old, and returns what it holds then.
func resume(t *testing.T, j Job, input, old string) (content string, done Tally, err error) {
	path := filepath.Join(t.TempDir(), "out.jsonl")
	if err := os.WriteFile(path, []byte(old), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := OpenFile(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.File.Close() // Close would wait for the disk.
	if _, err := OpenFile(path); err == nil || !strings.Contains(err.Error(), "another batch") {
		t.Errorf("a second run got %v", err)
	}
	defer file.lock.Close()
	lines := NewLines(strings.NewReader(input))
	if done, err = j.Resume(t.Context(), lines, file); err == nil {
		done, err = j.Run(t.Context(), lines, file, done)
	}
	data, _ := os.ReadFile(path)
	return string(data), done, err
}

func TestResumingAfterAKillAtAnyByte(t *testing.T) {
	const input = "a\n\n{\nb\n"
	j := Job{Answer: echo, Parallel: 2}
	whole, _, _ := resume(t, j, input, "")
	for length := range len(whole) + 1 {
		old := whole[:length] + strings.Repeat("\x00", 20*(length%2))
		want := Tally{Done: 4, Failed: 1, Resumed: strings.Count(old, "\n")}
		if got, done, err := resume(t, j, input, old); got != whole || done != want || err != nil {
			t.Fatalf("after %q: %q, %+v, %v", old, got, done, err)
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	j := Job{Answer: echo, Parallel: 1}
	whole, _, _ := resume(t, j, "a\nb\n", "")
	for i, c := range []struct{ input, settings, old, want string }{
		{"a\nb\n", "", "a\nb\n", "line 1 of"},
		{"a\nb\n", "", "notes", "not a batch's"},
		{"a\nb\n", "", strings.Repeat("\x00", 40) + "data", "damaged"},
		{"a\nb\n", "", `{"line":1,` + "\n", "damaged"},
		{"a\nc\n", "", whole, "line 2 of"},
		{"a\nb\n", "Be brief.", whole, "another input, model, prompt"},
		{"a\n", "", whole, "more than the 1 lines"},
	} {
		j.Settings = c.settings
		if got, _, err := resume(t, j, c.input, c.old); got != c.old || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("case %d: %v, and the file has %q", i, err, got)
		}
	}
}
