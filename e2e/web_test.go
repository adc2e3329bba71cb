//go:build full

package e2e

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"mkbundle/e2e/internal/harness"
)

func TestWebPage(t *testing.T) {
	chromium := harness.Browser(t)
	bundle, err := url.Parse(harness.Serve(t, harness.Bundle(t, tiny), with(greedy, "-c", "256", "-n", "30")...).URL)
	if err != nil {
		t.Fatal(err)
	}
	site := site{chromium, bundle}
	t.Run("full context", func(t *testing.T) { webFullContext(t, site) })
	t.Run("bundle", func(t *testing.T) { webWithBundle(t, chromium) })
	t.Run("pictures", func(t *testing.T) { webWithPictures(t, site) })
	t.Run("several models", func(t *testing.T) { webWithModels(t, chromium) })
	for _, test := range []struct {
		name string
		run  func(*testing.T, *scriptedPage)
	}{
		{"streaming", webStreaming}, {"versions", webVersions}, {"settings", webSettings}, {"failures", webFailures},
		{"markdown", webMarkdown}, {"text stays text", webText}, {"looks", webLooks},
		{"format 1", webFormat}, {"damaged storage", webDamaged}, {"full storage", webFull}, {"two tabs", webTwoTabs},
		{"import", webImport}, {"deleting", webDeleting}, {"copies merge", webCopiesMerge}, {"copy while streaming", webCopyWhileStreaming},
		{"during a reply", webDuringAReply}, {"refusals", webRefusals}, {"files", webFiles}, {"drafts and Back", webDraftsAndBack},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, newScriptedPage(t, site)) })
	}
}

func webWithBundle(t *testing.T, chromium *harness.Page) {
	args := with(greedy, "--server", "--port", "0", "-n", "12", "-a", "tiny", "--api-key", "sesame", "--api-prefix", "/llm")
	server := harness.Command{Path: harness.Bundle(t, tiny), Args: args}.Start(t)
	p := chromium.Tab(t, server.Await(t, &server.Stderr, `listening on (\S+)\n`)[1])
	p.Shows("dialog h2", "This server needs an API key")
	p.Type(kb.Escape)
	p.Shows("#status", "An API key is needed")
	p.Screenshot("locked")
	p.Click("#enter-key")
	p.Shows("dialog h2", "This server needs an API key")
	p.Type("wrong\r")
	p.Shows("#key-refused", "The server refused that key.")
	p.Screenshot("key")
	p.Type("sesame\r")
	p.Shows("#model", "tiny")
	p.Await("/cpu.* · context of [\\d,]+ tokens/i.test(all('#status')[0].textContent)", "true")

	p.Do(chromedp.Reload())
	p.Shows("#model", "tiny")
	p.Type("Hello\r")
	p.Await(`/^12 tokens · [\d.]+ tokens.s · read .* cut at the length limit$/.test(all('.stats')[0]?.textContent)`, "true")
	unstreamed := p.Eval(`fetch('v1/chat/completions', {method: 'POST', headers: {Authorization: 'Bearer sesame'},
		body: '{"messages": [{"role": "user", "content": "Hello"}]}'}).then((r) => r.json()).then((r) => r.choices[0].message.content)`)
	p.Await("JSON.parse(Object.values(localStorage)[0]).messages[1].content", unstreamed)
}

func webWithModels(t *testing.T, chromium *harness.Page) {
	p := chromium.Tab(t, harness.Serve(t, team(t), "-n", "4").URL)
	p.Await("[...all('#models')[0]?.options ?? []].map((option) => option.value).join()", "talk,other")
	p.Await("document.title", "talk")
	p.Eval("Object.assign(all('#models')[0], {value: 'other'}).dispatchEvent(new Event('change'))")
	p.Await("/context of 256 tokens/.test(all('#status')[0].textContent)", "true")
	p.Screenshot("models")

	p.Do(chromedp.Reload())
	p.Await("document.title", "other")
	p.Type("Hello\r")
	p.Await("all('.assistant .stats')[0]?.title", "other")
}

func webStreaming(t *testing.T, p *scriptedPage) {
	call := p.ask("one\ntwo")
	call.wantBody(t, `{"messages":[{"content":"one\ntwo","role":"user"}],"stream":true}`)
	call.delta("reasoning_content", "Hmm.")
	p.Shows("summary", "Thinking…")
	p.Shows(".reasoning p")
	call.say("First.\n\nSec")
	p.Shows(".assistant .text p", "First.", "Sec")
	p.Eval("getSelection().selectAllChildren(all('.assistant .text p')[0])")
	call.say("ond 語")
	p.Shows(".assistant .text p", "First.", "Second 語")
	p.Await("getSelection()", "First.")
	p.Click("summary")
	p.Shows(".reasoning p", "Hmm.")

	p.Type(kb.Escape)
	<-call.left
	p.Shows(".stats", "stopped")
	call = p.ask("more")
	call.wantBody(t, `{"messages":[{"content":"one\ntwo","role":"user"},{"content":"First.\n\nSecond 語","role":"assistant"},`+
		`{"content":"more","role":"user"}],"stream":true}`)
	call.say("```sh\necho '<b>'\n```").end()
	p.Shows(".stats", "stopped", "120 tokens · 48.3 tokens/s · read 31 in 0.09 s")

	p.AllowClipboard(p.url)
	p.Click("[title='Copy code']")
	p.Await("navigator.clipboard.readText()", "echo '<b>'")
}

func webVersions(t *testing.T, p *scriptedPage) {
	p.exchange("Q", "A")
	p.Click("[title=Regenerate]")
	call := p.nextCall()
	call.wantBody(t, `{"messages":[{"content":"Q","role":"user"}],"stream":true}`)
	call.say("B").end()
	p.Shows(".text, .version", "Q", "B", "2/2")

	p.Click("[title=Edit]")
	p.Type(kb.End + "2\r")
	call = p.nextCall()
	call.wantBody(t, `{"messages":[{"content":"Q2","role":"user"}],"stream":true}`)
	call.say("C").end()
	p.Shows("#stop")
	p.Do(chromedp.Reload())
	p.Shows(".text, .version", "Q2", "2/2", "C")
	p.Click(".user [title='Previous version']")
	p.Click(".assistant [title='Previous version']")
	p.Shows(".text, .version", "Q", "1/2", "A", "1/2")
	p.Type("\r") // The focus is on the only arrow that is left.
	p.Shows(".text", "Q", "B")

	p.Click("[title='Delete chat']")
	p.Await("Object.values(localStorage).join().includes('Q2') + all('article').length", "0")
	p.Click("#undo button")
	p.Shows(".text", "Q", "B")
}

func webSettings(t *testing.T, p *scriptedPage) {
	p.Click("#open-settings")
	p.Await("all('[name=temperature]')[0].placeholder", "0.8")
	p.Type("Be brief.\t0\t\t7\r")
	p.Await("document.activeElement.validity.rangeOverflow", "true")
	p.Type(kb.End + kb.Backspace + "0.5")
	p.Screenshot("settings")
	p.Type("\r")
	p.Shows("dialog")
	p.Click("#input")
	p.Type("Hi")
	p.Do(chromedp.Reload())
	p.ask("!").wantBody(t, `{"messages":[{"content":"Be brief.","role":"system"},{"content":"Hi!","role":"user"}],`+
		`"stream":true,"temperature":0,"top_p":0.5}`)
}

func webFailures(t *testing.T, p *scriptedPage) {
	call := p.ask("one")
	call.events <- `{"error": {"message": "no <b>room</b>"}}`
	p.Shows("article .error", "no <b>room</b>")
	close(call.events)

	call = p.ask("two")
	call.wantBody(t, `{"messages":[{"content":"one\n\ntwo","role":"user"}],"stream":true}`)
	close(call.say("Half").events)
	p.Shows("article .error", "no <b>room</b>", "The connection ended before the reply did.")
	p.Shows(".text", "one", "", "two", "Half")
}

func webLooks(t *testing.T, p *scriptedPage) {
	reply, err := os.ReadFile("testdata/reply.md")
	if err != nil {
		t.Fatal(err)
	}
	p.Screenshot("empty")
	p.exchange("Plan a weekend in Lisbon, on foot and without a car", strings.Repeat("x", 300))
	const fits = "all('html, #scroller').every((e) => e.scrollWidth <= e.clientWidth)"
	p.Await(fits, "true")
	p.Click("#new-chat")
	p.ask("How do I list primes in Python?").delta("reasoning_content", "A sieve fits.").say(string(reply)).end()
	p.Shows("#stop, .rendering")
	p.Await("all('math[display=block] mfrac').length", "1")
	p.Screenshot("formulas")
	p.Eval("all('#scroller')[0].scrollTop = 0")

	for scheme, background := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(23, 25, 28)"} {
		p.PreferScheme(scheme)
		p.Await("getComputedStyle(document.body).backgroundColor", background)
		p.Screenshot(scheme)
	}
	p.Await("all('button, input, textarea').filter((e) => !e.ariaLabel && !e.textContent.trim()).length", "0")

	p.Do(chromedp.EmulateViewport(375, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
	p.Shows("#sidebar")
	p.Await(fits, "true")
	p.Screenshot("phone")
	p.Click("#menu")
	p.Await("all('#sidebar')[0]?.getBoundingClientRect().x", "0")
	p.Screenshot("phone-chats")
	p.Click("#chats li:last-child .title")
	p.Shows("#sidebar")
	p.Await("all('.assistant .text')[0].textContent.length", "300")
	p.Await(fits, "true")
}
