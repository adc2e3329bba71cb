//go:build full

package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"mkbundle/e2e/internal/harness"
)

func webWithPictures(t *testing.T, site site) {
	server := harness.Command{Path: seeingBundle(t), Args: []string{"--server", "--port", "0"}}.Start(t)
	url := server.Await(t, &server.Stderr, `listening on (\S+)\n`)[1]
	p := &scriptedPage{Page: site.chromium.Tab(t, url), t: t}
	shown := func(selector, widths string) {
		t.Helper()
		p.Await(fmt.Sprintf("all('%s img').map((image) => image.naturalWidth).join()", selector), widths)
	}
	carrying := func(file []byte) string {
		return fmt.Sprintf(`((data) => (data.items.add(new File([Uint8Array.from(atob(%q), (c) => c.charCodeAt(0))], 'a.png', {type: 'image/png'})), data))(new DataTransfer())`,
			base64.StdEncoding.EncodeToString(file))
	}
	p.Await("all('#attach')[0].title", "Add images or text files")
	p.Do(chromedp.SetUploadFiles(chromedp.CSS("#attach-file"), []string{harness.File(t, "a.png", grayPNG(t, 0))}))
	shown("#attachments", "40")
	p.Eval(`all('#input')[0].dispatchEvent(new ClipboardEvent('paste', {clipboardData: ` + carrying(grayPNG(t, 90)) + `}))`)
	shown("#attachments", "40,40")
	p.Eval(`dispatchEvent(new DragEvent('drop', {dataTransfer: ` + carrying([]byte("text")) + `}))`)
	p.Await("all('#toast')[0].textContent.startsWith('a.png was not added')", "true")
	p.Eval(`dispatchEvent(new DragEvent('drop', {dataTransfer: ` + carrying(grayPNG(t, 180)) + `}))`)
	shown("#attachments", "40,40,40")
	p.Click("#attachments button")
	shown("#attachments", "40,40")
	p.Screenshot("attachments")

	p.Click("#input")
	p.Type("What?\r")
	p.Await(fmt.Sprintf(`Number(/read (\d+)/.exec(all('.stats')[0]?.textContent)?.[1]) > %d`, 2*pictureTokens), "true")
	p.Do(chromedp.Reload())
	shown(".user", "40,40")
	shown("#attachments", "")
	p.Screenshot("pictures")

	file := p.exported()
	if !strings.Contains(file, dataURL(grayPNG(t, 90))) {
		t.Errorf("the export lacks a picture:\n%s", file)
	}
	elsewhere := newScriptedPage(t, site) // which has storage of its own, and a model that cannot see
	elsewhere.importFile(file)
	elsewhere.Shows("#toast", "Imported 1 new chat.")
	elsewhere.Click("#chats .title")
	elsewhere.Await("all('.user img').map((image) => image.naturalWidth).join() + all('#attach')[0].title", "40,40Add text files")

	call := elsewhere.ask("And?")
	if !strings.Contains(call.body, `"return_progress":true`) || !strings.Contains(call.body, dataURL(grayPNG(t, 90))) {
		t.Errorf("a later question does not bring the pictures and ask for progress: %s", call.body)
	}
	for progress, want := range map[string]string{`"images_encoded":0.4`: "Looking at the image: 40%", `"processed":50`: "Reading the prompt: 25%"} {
		call.events <- `{"choices":[{"delta":{}}],"prompt_progress":{"total":200,` + progress + `}}`
		elsewhere.Await("getComputedStyle(all('[aria-busy=true] .text')[0], '::before').content", `"`+want+`"`)
	}
	call.say("More.").end()
}
