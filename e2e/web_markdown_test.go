//go:build full

package e2e

import (
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// markup renders Markdown as it would stream, three characters at a time, and returns
// the result without the attributes and buttons that only dress it.
func (p *scriptedPage) markup(text string) string {
	return p.Eval(`import('./assets/markdown.js').then(async ({renderMarkdown}) => {
		const box = document.createElement('div'), text = ` + harness.Quote(text) + `;
		for (let n = 0; n < text.length + 3; n += 3) await renderMarkdown(box, text.slice(0, n));
		box.querySelectorAll('header').forEach((e) => e.remove());
		return box.innerHTML.replace(/ (dir|title|target|rel)="[^"]*"| class="(|code|table)"/g, '');
	})`)
}

// Package markdown has the cases of parsing. These are of building and updating the page.
func webMarkdown(t *testing.T, p *scriptedPage) {
	for _, test := range [][2]string{
		{"# A\r\n\r\n**a *b*** ~~c~~\r\n\r\n---\n\n`d`", "<h2>A</h2><p><strong>a <em>b</em></strong> <del>c</del></p><hr><p><code>d</code></p>"},
		{`w*h*d C:\Users\me\.ssh http://x.invalid/b_(c)`, `<p>w*h*d C:\Users\me\.ssh <a href="http://x.invalid/b_(c)">http://x.invalid/b_(c)</a></p>`},
		{"> a\n\n3. b\n\n4. c", `<blockquote><p>a</p></blockquote><ol><li value="3"><p>b</p></li><li value="4"><p>c</p></li></ol>`},
		{"```go\nif x // 1\n```", `<div><pre><code><span class="keyword">if</span> x <span class="comment">// 1</span></code></pre></div>`},
		{"a|b\n-|-:\nx \\|\\| y|e", `<div><table><thead><tr><th>a</th><th class="right">b</th></tr></thead>` +
			`<tbody><tr><td>x || y</td><td class="right">e</td></tr></tbody></table></div>`},
		{`\(x^2\)`, "<p><math><msup><mi>x</mi><mn>2</mn></msup></math></p>"},
	} {
		if got := p.markup(test[0]); got != test[1] {
			t.Errorf("%q\n got %s\nwant %s", test[0], got, test[1])
		}
	}
	tooLong := strings.Repeat("*a* ", 70_000)
	p.exchange("Q", tooLong)
	p.Shows(".assistant .text p", tooLong)
}

func webCopyWhileStreaming(_ *testing.T, p *scriptedPage) {
	p.AllowClipboard(p.url)
	call := p.ask("Q").say("1. Run:\n\t```text\n\ta\n\t   ```sh\n")
	p.Shows("pre", "a\n   ```sh")
	p.Eval("window.button = all('.code button')[0]")
	call.say("\t   ```\nb")
	p.Shows("pre", "a\n   ```sh\n   ```\nb")
	p.Await("button.isConnected", "true") // or a click whose press and release a token parts would be lost
	p.Click("[title='Copy code']")
	p.Await("navigator.clipboard.readText()", "a\n   ```sh\n   ```\nb")
	call.end()
}

func webText(_ *testing.T, p *scriptedPage) {
	paragraphs := []string{
		`<img src="/x" onerror="document.title='ran'"><script>document.title='ran'</script>`,
		"[a](javascript:void(0)) [b](data:text/html,x) [c](/props) &lt;",
	}
	p.exchange("<b>Hi</b>", strings.Join(paragraphs, "\n\n")+"\n\n![picture]("+p.url+"/x.png)")
	p.Shows(".assistant .text p", append(paragraphs, "picture")...)
	p.Shows(".user .text, #chats .title", "<b>Hi</b>", "<b>Hi</b>")
	p.Shows("#model", "Scripted <i>model</i>")
	p.Await("[...document.querySelectorAll('article :is(img, script, b, a)')].map((e) => e.href)", p.url+"/x.png")
}
