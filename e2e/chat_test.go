package e2e

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/gguf"
)

// chat pipes lines to a chat.
func chat(t *testing.T, bundle, input string, args ...string) harness.Result {
	t.Helper()
	return harness.Command{Path: bundle, Args: with(args, "chat"), Stdin: strings.NewReader(input)}.Run(t)
}

// letters keeps what a chat shows unchanged of a model's random bytes.
func letters(text string) string {
	return regexp.MustCompile(`[^!-~]`).ReplaceAllString(text, "")
}

func TestChatAnswersAsTheServerDoes(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, with(greedy, "-n", "20")...)
	server := harness.Serve(t, bundle)
	messages := []harness.JSON{{"role": "system", "content": "Be brief."}}
	var want string
	for _, line := range []string{"Hello", "And then?"} {
		messages = append(messages, harness.JSON{"role": "user", "content": line})
		var reply chatCompletion
		server.Call(t, "/v1/chat/completions", harness.JSON{"messages": messages}, &reply)
		messages = append(messages, harness.JSON{"role": "assistant", "content": reply.Choices[0].Message.Content})
		want += letters(reply.Choices[0].Message.Content)
	}

	got := chat(t, bundle, "\xef\xbb\xbfHello\r\n\r\nAnd then?", "-sys", "Be brief.", "-v")
	if letters(got.OK(t)) != want || want == "" {
		t.Errorf("the chat said %q, and the server %q", got.Stdout, want)
	}
	turns := regexp.MustCompile(`(\d+) tokens from the cache, (\d+) read`).FindAllStringSubmatch(got.Stderr, -1)
	if len(turns) != 2 {
		t.Fatalf("want two turns in:\n%s", got.Stderr)
	}
	first, _ := strconv.Atoi(turns[0][2])
	if reused, _ := strconv.Atoi(turns[1][1]); reused < first {
		t.Errorf("the second turn reused %d tokens of the first one's %d", reused, first)
	}
}

func TestChatRepliesBeforeItsInputEnds(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	process := harness.Command{Path: harness.Bundle(t, tiny), Args: with(greedy, "-n", "8"), Stdin: reader}.Start(t)
	if _, err := writer.WriteString("a\n"); err != nil {
		t.Fatal(err)
	}
	process.Await(t, &process.Stdout, `\n`)
	writer.Close()
	if result := process.Wait(t); result.Code != 0 || result.Stderr != "" {
		t.Errorf("got %+v", result)
	}
}

func TestChatOutlastsItsContext(t *testing.T) {
	t.Parallel()
	got := chat(t, harness.Bundle(t, tiny), strings.Repeat("Tell me more.\n", 12), with(greedy, "-n", "8", "-c", "160", "-v")...)
	if got.OK(t); strings.Count(got.Stderr, "8 written") != 12 || !strings.Contains(got.Stderr, "forgets the oldest") {
		t.Errorf("want twelve whole replies and a note:\n%s", got.Stderr)
	}
}

func TestChatTemplates(t *testing.T) {
	t.Parallel()
	model := tiny
	model.Metadata = gguf.Metadata{"tokenizer.chat_template": "{% broken"}
	bundle := harness.Bundle(t, model, with(greedy, "-n", "20")...)
	chat(t, bundle, "Hello\n").Refused(t, 1, "template")

	want := letters(harness.Run(t, bundle, "-p", "Q: Hello").OK(t))
	const template = "{{ label }}: {{ messages[-1].content }}"
	for _, args := range [][]string{
		{"--chat-template", template},
		{"--chat-template-file", harness.File(t, "chat.jinja", []byte("\xef\xbb\xbf"+template+"\r\n"))},
	} {
		if got := chat(t, bundle, "Hello\n", with(args, "--chat-template-kwargs", `{"label": "Q"}`)...).OK(t); letters(got) != want {
			t.Errorf("%s gave %q, want %q", args[0], got, want)
		}
	}
}
