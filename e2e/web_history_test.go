//go:build full

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"mkbundle/e2e/internal/harness"
)

func (p *scriptedPage) store(key, value string) {
	p.Eval("localStorage.setItem(" + harness.Quote("mkbundle:"+key) + ", " + harness.Quote(value) + ")")
}

// exported clicks Export, and returns the file in place of downloading it.
func (p *scriptedPage) exported() string {
	p.Eval("(window.file = new Promise((resolve) => { URL.createObjectURL = resolve; }), HTMLAnchorElement.prototype.click = () => {}, true)")
	p.Click("#export")
	return p.Eval("file.then((blob) => blob.text())")
}

func (p *scriptedPage) importFile(text string) {
	p.Do(chromedp.SetUploadFiles(chromedp.CSS("#import-file"), []string{harness.File(p.t, "chats.json", []byte(text))}))
}

// The fixture is never edited: browsers hold chats like it.
func webFormat(t *testing.T, p *scriptedPage) {
	fixture, err := os.ReadFile("testdata/web-chat-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	p.store("chat:x", strings.Replace(string(fixture), "{", `{"pinned": true,`, 1))
	p.Do(chromedp.Reload())
	p.Click("#chats .title")
	p.Shows(".text, .version, .stats", "Name a colour", "Blue", "2/2", "1 token · 10.0 tokens/s · read 5 in 0.50 s")
	p.exchange("Again", "Green")
	p.Await("Object.values(localStorage).map((text) => JSON.parse(text).pinned)", "true")

	p.importFile(p.exported())
	p.Shows("#toast", "Imported 0 new chats.")
	p.importFile("\uFEFF" + `{"version": 1, "chats": [` + string(fixture) + "]}")
	p.Shows("#chats .title", "Name a colour", "Name a colour")
	p.importFile("{")
	p.Shows("#toast", "chats.json was not imported: it is damaged, or not an export of this page.")
}

func webDamaged(t *testing.T, p *scriptedPage) {
	p.store("settings", `{"system": 5, "temperature": [`)
	p.store("chat:cut", `{"version": 1, "id": "precious`)
	p.store("chat:later", `{"version": 2, "id": "future"}`)
	p.store("chat:loop", `{"version": 1, "id": "a", "updated": 1, "leaf": 0, "messages": [{"parent": 0, "role": "user", "content": "loop"}]}`)
	p.Do(chromedp.Reload())
	p.exchange("Q", "A")
	p.Shows("#chats .title", "Q")
	p.Shows("#unreadable", "Not shown: 3 chats, damaged or from a later release. Export includes everything.")
	p.Await("localStorage.length", "5")
	if file := p.exported(); !strings.Contains(file, "precious") || !strings.Contains(file, "future") {
		t.Errorf("the export lacks what could not be read:\n%s", file)
	}
}

func webFull(t *testing.T, p *scriptedPage) {
	p.exchange("Large", strings.Repeat("word ", 2000))
	p.Click("#new-chat")
	p.exchange("Small", "Kept")
	p.Eval(`(() => {
		for (let size = 1 << 22, i = 0; size >= 1;) {
			try { localStorage.setItem('other' + i++, 'x'.repeat(size)); } catch { size >>= 1; }
		}
	})()`)
	p.exchange("More", "Unsaved")
	p.Await("all('#unsaved').length", "1")
	p.Await("['Kept', 'Unsaved'].map((word) => Object.values(localStorage).join().includes(word))", "true,false")
	if file := p.exported(); !strings.Contains(file, "Unsaved") {
		t.Errorf("the export lacks the unsaved reply:\n%s", file)
	}

	p.Click("#chats li:last-child [title='Delete chat']")
	p.Shows("#unsaved")
	p.Do(chromedp.Reload())
	p.Shows(".text", "Small", "Kept", "More", "Unsaved")
}

func webTwoTabs(_ *testing.T, first *scriptedPage) {
	first.exchange("Q", "A")
	second := first.secondTab()
	second.exchange("R", "B")
	first.Shows(".text", "Q", "A", "R", "B")

	slow := first.ask("S")
	second.Shows(".user .text", "Q", "R", "S")
	second.exchange("T", "from the second")
	slow.say("from the first").end()
	first.Shows("#stop")
	for _, p := range []*scriptedPage{first, second} {
		p.Await(`import('./assets/history.js').then((history) =>
			[...new Set(history.all().map((chat) => chat.messages.at(-1).content))].filter(Boolean).sort())`, "from the first,from the second")
	}
}
