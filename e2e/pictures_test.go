package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/convert/converttest"
)

// pictureTokens is what any picture takes in a seeingBundle.
const pictureTokens = 64

// seeingBundle holds a tiny LLaVA with generated weights.
func seeingBundle(t *testing.T) string {
	folder := converttest.NewFolder(t, "../internal/convert/testdata/seeing-llava", 1).Write(t)
	return harness.Pack(t, folder, "--", "--chat-template", "chatml", "-n", "4", "--temp", "0", "--ignore-eos")
}

func grayPNG(t *testing.T, shade byte) []byte {
	m := image.NewGray(image.Rect(0, 0, 40, 30))
	for i := range m.Pix {
		m.Pix[i] = shade + byte(i%40)
	}
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func dataURL(file []byte) string {
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(file)
}

func jsonObject(t *testing.T, format string, arguments ...any) (body harness.JSON) {
	harness.Decode(t, fmt.Sprintf(format, arguments...), &body)
	return body
}

func askAbout(t *testing.T, url, question string) harness.JSON {
	return jsonObject(t, `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":%q}},{"type":"text","text":%q}]}]}`, url, question)
}

func TestPicturesInEveryAPI(t *testing.T) {
	server, file := harness.Serve(t, seeingBundle(t), "-c", "1024"), grayPNG(t, 0)
	bare := fmt.Sprintf("%q", base64.StdEncoding.EncodeToString(file))
	openAI, responses := fmt.Sprintf(`{"type":"image_url","image_url":{"url":%q}}`, dataURL(file)), fmt.Sprintf(`{"type":"input_image","image_url":%q}`, dataURL(file))
	anthropic := `{"type":"image","source":{"type":"base64","media_type":"image/png","data":` + bare + `}}`
	for _, c := range []struct{ route, body, picture string }{
		{"/v1/chat/completions", `{"messages":[{"role":"user","content":[%s,{"type":"text","text":"Hi"}]}]}`, openAI},
		{"/v1/chat/completions", `{"messages":[{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f"}}]},{"role":"tool","content":[%s]}]}`, openAI},
		{"/v1/responses", `{"input":[{"role":"user","content":[%s]}]}`, responses},
		{"/v1/responses", `{"input":[{"type":"function_call","call_id":"1","name":"f"},{"type":"function_call_output","call_id":"1","output":[%s]}]}`, responses},
		{"/v1/messages", `{"max_tokens":4,"messages":[{"role":"user","content":[{"type":"text","text":"Hi"},%s]}]}`, anthropic},
		{"/v1/messages", `{"max_tokens":4,"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[%s]}]}]}`, anthropic},
		{"/api/chat", `{"stream":false,"messages":[{"role":"user","content":"Hi","images":[%s]}]}`, bare},
		{"/api/generate", `{"stream":false,"prompt":"Hi","images":[%s]}`, bare},
	} {
		promptTokens := func(pictures int) int {
			var reply struct {
				Ollama int `json:"prompt_eval_count"`
				Usage  struct {
					Prompt int `json:"prompt_tokens"`
					Input  int `json:"input_tokens"`
					Cached int `json:"cache_read_input_tokens"`
				}
			}
			server.Call(t, c.route, jsonObject(t, c.body, strings.Join(slices.Repeat([]string{c.picture}, pictures), ",")), &reply)
			return reply.Ollama + reply.Usage.Prompt + reply.Usage.Input + reply.Usage.Cached
		}
		if one, three := promptTokens(1), promptTokens(3); three-one != 2*pictureTokens {
			t.Errorf("%s %s: the prompt has %d tokens with one picture and %d with three", c.route, c.body, one, three)
		}
	}

	for route, want := range map[string]string{"/props": `"vision":true`, "/v1/models": `"multimodal"`, "/api/tags": `"vision"`} {
		if _, body := server.Fetch(t, route, nil); !strings.Contains(body, want) {
			t.Errorf("%s lacks %s: %s", route, want, body)
		}
	}

	cached := func(file []byte, question string) int {
		var reply completion
		server.Call(t, "/v1/chat/completions", askAbout(t, dataURL(file), question), &reply)
		return reply.Timings.Cached
	}
	// A file may be larger than any text, and what follows its end does not change its pixels.
	padded := append(grayPNG(t, 100), make([]byte, 7<<20)...)
	if first, second := cached(grayPNG(t, 100), "What?"), cached(padded, "Where?"); first >= pictureTokens || second < pictureTokens {
		t.Errorf("the cache gave %d tokens for a new picture, and %d for a second question about it", first, second)
	}
}

func TestBadPicturesAreRefused(t *testing.T) {
	server, file := harness.Serve(t, seeingBundle(t)), grayPNG(t, 0)
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server fetched a URL") }))
	defer site.Close()
	for url, want := range map[string]string{
		site.URL + "/a.png":                                   "fetches no URL",
		"file://" + harness.File(t, "a.png", file):            "reads no path",
		dataURL(file[:len(file)-30]):                          "cut short",
		dataURL([]byte("\x00\x00\x00\x18ftypheic")):           "HEIC",
		dataURL([]byte("GIF89a\xff\x7f\xff\x7f\x00\x00\x00")): "megapixels",
	} {
		body := askAbout(t, url, "Hi")
		body["stream"] = true
		if status, text := server.Fetch(t, "/v1/chat/completions", body); status != http.StatusBadRequest || !strings.Contains(text, want) {
			t.Errorf("got %d %s, want 400 with %q", status, text, want)
		}
	}
	if status, text := server.Fetch(t, "/v1/chat/completions", askAbout(t, dataURL(file), strings.Repeat("a", 9<<20))); status != http.StatusRequestEntityTooLarge {
		t.Errorf("a text over the limit, beside a picture, got %d %s", status, text)
	}
}

func TestSavedChatKeepsItsPictures(t *testing.T) {
	bundle, file, saved := seeingBundle(t), harness.File(t, "gray.png", grayPNG(t, 0)), filepath.Join(t.TempDir(), "chat.json")
	chat := func(lines ...string) string {
		result := harness.Command{Path: bundle, Args: []string{"chat"}, Stdin: strings.NewReader(strings.Join(lines, "\n") + "\n")}.Run(t)
		result.OK(t)
		return result.Stdout
	}
	whole := chat("/image "+file, "What?", "/save "+saved, "Where?")
	if later := chat("/load "+saved, "Where?"); later == "" || !strings.HasSuffix(whole, later) {
		t.Errorf("the loaded chat says %q, and the whole one %q", later, whole)
	}
	if text, err := os.ReadFile(saved); err != nil || strings.Count(string(text), dataURL(grayPNG(t, 0))) != 1 {
		t.Errorf("the saved chat lacks the picture: %v\n%s", err, text)
	}
}

// LLaVA's llamafiles have no chat template, and their command lines have escapes.
func TestLLaVAWithoutATemplate(t *testing.T) {
	folder := converttest.NewFolder(t, "../internal/convert/testdata/seeing-llava", 1)
	folder.SetJSON(t, "tokenizer_config.json", "chat_template", "")
	bundle, file := harness.Pack(t, folder.Write(t), "--", "-n", "8", "--temp", "0", "--ignore-eos"), grayPNG(t, 0)
	server, question := harness.Serve(t, bundle), askAbout(t, dataURL(file), "What?\nSay.")
	var rendered struct{ Prompt string }
	if server.Call(t, "/apply-template", question, &rendered); !strings.HasSuffix(rendered.Prompt, "questions. USER: <image>\nWhat?\nSay. ASSISTANT:") {
		t.Errorf("the prompt is %q", rendered.Prompt)
	}
	line := []string{"--image", harness.File(t, "a.png", file), "--silent-prompt", "-p"}
	got := harness.Run(t, bundle, with(line, `What?\nSay.`, "-e")...)
	if want := harness.Run(t, bundle, with(line, "What?\nSay.")...).OK(t); got.OK(t) != want || got.Stderr != "" {
		t.Errorf("with escapes it says %q after %q, and without %q", got.Stdout, got.Stderr, want)
	}
}
