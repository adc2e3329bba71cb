//go:build full

package e2e

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"mkbundle/e2e/internal/harness"
)

const typed = "all('#input')[0].value"

func webFullContext(t *testing.T, site site) {
	p := &scriptedPage{Page: site.chromium.Tab(t, site.bundle.String()), t: t}
	say := func(text string) {
		before := p.Eval("all('article').length")
		p.Eval(typed + " = " + harness.Quote(text))
		p.Type(".\r")
		p.Await("all('article').length - "+before+" + all('#stop').length", "2")
	}
	const lastError = "all('article:last-child .error').map((e) => e.textContent.split(':')[0])"
	p.Await("all('#status')[0].dataset.state", "ready")
	say(strings.Repeat("7", 300))
	p.Await(lastError, "This message is too long even on its own")
	for turn := 0; p.Eval(lastError) != "This chat is full"; turn++ {
		if turn == 20 {
			t.Fatal("the chat never filled")
		}
		say("Go on")
	}
	p.Screenshot("full")
	p.Click(".offers button:last-child")
	p.Await("[all('.first-seen').length, all('#stop').length]", "1,0")
	for range 6 {
		p.Await(lastError, "")
		say("Go on")
	}
	p.Screenshot("shortened")
}

func webRefusals(t *testing.T, p *scriptedPage) {
	p.exchange("Q", "A")
	p.ask("bad").refuse(`"message": "No."`)
	p.Shows("article .error", "No.")
	call := p.ask("long")
	call.wantBody(t, `{"messages":[{"content":"Q","role":"user"},{"content":"A","role":"assistant"},{"content":"long","role":"user"}],"stream":true}`)
	call.refuse(`"message": "Full.", "n_prompt_tokens": 9000, "n_ctx": 8192`)
	p.Shows("article .error", "No.", "This chat is full: with your message it takes 9,000 tokens, and the model's context holds 8,192.")
	p.Do(chromedp.Reload())
	p.Click(".offers button")
	p.Shows("article")
	p.Await(typed, "long")

	// The first release saved a full chat like this.
	p.store("chat:old", `{"version": 1, "id": "old", "updated": 9000000000000, "leaf": 1, "messages": [{"parent": -1, "role": "user", "content": "Old"},
		{"parent": 0, "role": "assistant", "content": "", "finish": "error",
		"error": "the prompt has 300 tokens, which exceeds the context size of 256; shorten it or raise -c"}]}`)
	p.Do(chromedp.Reload())
	p.Click("#chats .title")
	p.Shows(".offers button", "Ask in a new chat", "Go on without the oldest turns")
	p.ask("New").wantBody(t, `{"messages":[{"content":"New","role":"user"}],"stream":true}`)
}

func webDuringAReply(_ *testing.T, p *scriptedPage) {
	p.Type("Q")
	p.DoubleClick("#send")
	call := p.nextCall()
	lines := strings.Repeat("line\n\n", 40)
	call.say(lines)
	call.events <- `{"choices": [{"delta": {}}], "timings": {"predicted_n": 3, "predicted_per_second": 20}}`
	p.Shows(".stats", "3 tokens · 20.0 tokens/s")

	const atEnd = "((s) => s.scrollHeight - s.scrollTop - s.clientHeight < 2)(all('#scroller')[0])"
	p.Type("a\nb\nc")
	call.say(lines)
	p.Await("all('.text p').length + ',' + "+atEnd, "80,true")
	p.Eval("new Promise((done) => { addEventListener('scroll', done, true); all('#scroller')[0].scrollTop = 100; })")
	call.say(lines)
	p.Await("all('.text p').length + ',' + all('#scroller')[0].scrollTop", "120,100")

	p.Click("#search")
	p.Type("zzz")
	p.Shows("#no-match, #chats .title", "No chat has that.")
	p.Type(kb.Escape + kb.Escape)
	p.Shows("#no-match, #chats .title", "Q")
	call.say("end")
	p.Shows(".text p:last-child", "end")

	p.Do(chromedp.Reload())
	p.Shows(".text p:last-child, .error, .stats", "end", "3 tokens · 20.0 tokens/s · stopped")
}

func webFiles(t *testing.T, p *scriptedPage) {
	var paths []string
	for _, file := range [][2]string{
		{"a.md", "\uFEFF```\r\n<b>"}, {"b.txt", "\xFF\xFEh\x00\xE9\x00"}, {"c.csv", "caf\xE9\n"},
		{"d.zip", "PK\x03\x04"}, {"e.log", strings.Repeat("e", 600_000)}, {"f.png", "\x89PNG"},
	} {
		paths = append(paths, harness.File(t, file[0], []byte(file[1])))
	}
	p.Do(chromedp.SetUploadFiles(chromedp.CSS("#attach-file"), paths))
	p.Shows("#toast", "d.zip was not added: it is not a text file. e.log was not added: it is over the limit of 512 KiB. "+
		"f.png was not added: this model reads only text.")
	p.Do(chromedp.Reload())
	p.Shows("#attachments span", "a.md · 2 lines", "b.txt · 1 line", "c.csv · 1 line")
	p.Screenshot("files-waiting")
	call := p.ask("Sum up")
	prompt := "File: a.md\n````\n```\n<b>\n````\n\nFile: b.txt\n```\nhé\n```\n\nFile: c.csv\n```\ncafé\n```\n\nSum up"
	call.wantBody(t, `{"messages":[{"content":`+harness.Quote(prompt)+`,"role":"user"}],"return_progress":true,"stream":true}`)
	call.say("Done.").end()
	p.Shows("#stop, #attachments li")
	p.Do(chromedp.Reload())
	p.Click(".file summary")
	p.Shows(".file pre", "```\n<b>")
	p.Screenshot("files")
}

func webDraftsAndBack(_ *testing.T, p *scriptedPage) {
	at := func(question, draft string) {
		p.Await("all('.user .text').map((e) => e.textContent) + ':' + "+typed, question+":"+draft)
	}
	p.exchange("A", "Yes")
	p.Type("for A")
	p.Click("#new-chat")
	at("", "")
	p.exchange("B", "Yes")
	p.Type("for B")
	p.Click("#new-chat")
	p.Type("for a new one")
	p.Do(chromedp.Reload())
	at("", "for a new one")
	p.Eval("history.back()")
	at("B", "for B")
	p.Eval("history.back()")
	at("A", "for A")
	p.Eval("history.forward()")
	at("B", "for B")
}
