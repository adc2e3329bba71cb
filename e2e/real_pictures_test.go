//go:build full

package e2e

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

// The loader checks the numbers in F16. This is the way of a user: the hub, Q8_0, a JPEG and the model's template.
func TestSmolVLMSees(t *testing.T) {
	bundle := filepath.Join(t.TempDir(), "smolvlm.bin")
	harness.Command{
		Path: harness.Mkbundle(t), Args: []string{"create", "hf:HuggingFaceTB/SmolVLM-256M-Instruct", "-o", bundle},
		Env: os.Environ(), Timeout: 10 * time.Minute,
	}.Run(t).OK(t)
	var counted struct {
		Tokens int `json:"input_tokens"`
	}
	question := jsonObject(t, `{"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","data":%q}},{"type":"text","text":"What do you see?"}]}]}`,
		base64.StdEncoding.EncodeToString(grayPNG(t, 0)))
	server := harness.Serve(t, bundle)
	if server.Call(t, "/v1/messages/count_tokens", question, &counted); counted.Tokens != 875 {
		t.Errorf("the prompt has %d tokens, and in transformers 875", counted.Tokens)
	}
	wantEncodingProgress(t, server)
	for name, fill := range map[string]color.RGBA{"red": {R: 220, A: 255}, "blue": {B: 220, A: 255}} {
		m := image.NewRGBA(image.Rect(0, 0, 400, 300))
		draw.Draw(m, m.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(m, image.Rect(120, 70, 280, 230), image.NewUniform(fill), image.Point{}, draw.Src)
		var file bytes.Buffer
		if err := jpeg.Encode(&file, m, nil); err != nil {
			t.Fatal(err)
		}
		result := harness.Command{Path: bundle, Timeout: 10 * time.Minute, Args: []string{
			"chat", "--image", harness.File(t, "a.jpg", file.Bytes()), "--image-max-tokens", "64", "-p", "What color is the square?", "--temp", "0", "-n", "16",
		}}.Run(t)
		if result.OK(t); !strings.Contains(strings.ToLower(result.Stdout), name) {
			t.Errorf("of a %s square the model says %q", name, result.Stdout)
		}
	}
}

// wantEncodingProgress leaves once it has seen some. Only the latest progress is sent, so it needs an encoder that takes its time.
func wantEncodingProgress(t *testing.T, server *harness.Server) {
	body := askAbout(t, dataURL(grayPNG(t, 0)), "Hi")
	body["stream"], body["return_progress"] = true, true
	response := server.Request(t, "/v1/chat/completions", body)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if strings.Contains(lines.Text(), `"images_encoded":`) {
			return
		}
	}
	t.Error("no event told of the encoding")
}
