//go:build full

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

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

func (p *scriptedPage) fillStorage() {
	p.Eval(`(() => {
		for (let size = 1 << 22, i = 0; size >= 1;) {
			try { localStorage.setItem('other' + i++, 'x'.repeat(size)); } catch { size >>= 1; }
		}
	})()`)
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
	p.fillStorage()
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

func webImport(_ *testing.T, p *scriptedPage) {
	chat := func(question, more string) string {
		return `{"version": 1, "id": "a", "updated": 1, "leaf": 0, "messages": [{"parent": -1, "role": "user", "content": "` + question + `"` + more + `}]}`
	}
	p.importFile(`{"version": 1, "pictures": {"p": "data:image/png;base64,?"}, "unreadable": ["{"], "chats": [` +
		chat("A", "") + `, {"version": 1}, ` + chat("A", "") + "," + chat("B", `, "pictures": ["p"]`) + "]}")
	p.Shows("#toast", "Imported 2 new chats. Left out 2 chats, damaged or from a later release. Left out 1 image, damaged or without room.")

	p.fillStorage()
	p.importFile(`{"version": 1, "chats": [` + chat("C", "") + "," + chat("D", "") + "]}")
	p.Shows("#toast", "Imported 0 new chats. 2 chats did not fit in this browser's storage: delete some, and import the file again.")
	p.Shows("#chats .title", "A", "B")
	p.Click("[title='Delete chat']")
	p.Click("#undo button")
	p.Shows("#unsaved")
	p.Do(chromedp.Reload())
	p.Await("all('#chats .title').map((e) => e.textContent).sort()", "A,B")
}

func webDeleting(_ *testing.T, p *scriptedPage) {
	for _, question := range []string{"A", "B", "C"} {
		p.Click("#new-chat")
		p.exchange(question, "Yes")
	}
	p.DoubleClick("[title='Delete chat']")
	p.Shows("#undo", "1 chat deleted.Undo")
	p.Shows("#chats .title", "B", "A")
	p.Click("[title='Delete chat']")
	p.importFile("{") // whose note must not take the place of Undo
	p.Await("all('#toast')[0].textContent !== ''", "true")
	p.Click("#undo button")
	p.Do(chromedp.Reload())
	p.Shows("#chats .title", "C", "B", "A")
}

func webTwoTabs(_ *testing.T, first *scriptedPage) {
	first.exchange("Q", "A")
	second := first.secondTab()
	both := func(selector string, texts ...string) {
		for _, p := range []*scriptedPage{first, second} {
			p.front().Shows(selector, texts...)
		}
	}
	second.exchange("R", "B")
	both(".text", "Q", "A", "R", "B")

	slow := first.front().ask("S")
	second.front().Shows("article:last-child .stats", "being written in another tab")
	second.exchange("T", "from the second")
	slow.say("from the first").end()
	both(".text", "Q", "A", "R", "B", "S", "from the first", "T", "from the second")

	first.front().Click("[title=Edit]")
	second.front().Click("[title=Edit]")
	second.Type(kb.End + "2\r")
	second.nextCall().say("C").end()
	second.Shows("#stop")
	first.front().Type(kb.End + "3\r")
	first.nextCall().say("D").end()
	both(".text, .version, #chats .title", "Q3", "Q3", "3/3", "D")

	slow = first.front().ask("U")
	first.Type("unsent")
	second.front().Click("[title='Delete chat']")
	<-slow.left
	both("article, #chats li")
	first.front().Await("all('#input')[0].value + Object.keys(localStorage).filter((key) => key.includes(':chat:'))", "unsent")
	second.front().Click("#undo button")
	both("#chats .title", "Q3")
}

// Two tabs that save at the same moment each leave a copy.
func webCopiesMerge(_ *testing.T, p *scriptedPage) {
	const start = `{"version": 1, "id": "a", "leaf": 1, "messages": [{"parent": -1, "role": "user", "content": "Q"}, {"parent": 0, "role": "assistant", `
	p.store("chat:1", start+`"id": "x", "revision": 2, "content": "Whole"}], "updated": 1}`)
	p.store("chat:2", start+`"id": "x", "revision": 1, "content": "Wh"}], "updated": 1}`)
	p.store("chat:3", start+`"content": "Other"}], "updated": 2}`)
	p.Do(chromedp.Reload())
	p.Click("#chats .title")
	p.Shows("#chats .title, .text", "Q", "Q", "Other")
	p.Click(".assistant .repeats:enabled")
	p.Shows(".text", "Q", "Whole")
	p.Await("localStorage.length", "1")
}
