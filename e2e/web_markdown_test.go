//go:build full

package e2e

import (
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// markup renders Markdown as it would stream, a character at a time, and returns
// the result without the attributes and buttons that only dress it.
func (p *scriptedPage) markup(text string) string {
	return p.Eval(`import('./assets/markdown.js').then(({renderMarkdown}) => {
		const box = document.createElement('div'), text = ` + harness.Quote(text) + `;
		for (let n = 0; n <= text.length; n++) renderMarkdown(box, text.slice(0, n));
		box.querySelectorAll('header').forEach((e) => e.remove());
		return box.innerHTML.replace(/ (dir|title|target|rel)="[^"]*"| class="(|code|table)"/g, '');
	})`)
}

func webMarkdown(t *testing.T, p *scriptedPage) {
	for _, test := range [][2]string{
		{"# A\r\ntext\r\n\r\n---", "<h2>A</h2><p>text</p><hr>"},
		{"**a *b* c** _d_ ~~e~~ ***f***", "<p><strong>a <em>b</em> c</strong> <em>d</em> <del>e</del> <strong><em>f</em></strong></p>"},
		{"snake_case_name, 2*3*4, a * b * c, \\*x\\*", "<p>snake_case_name, 2*3*4, a * b * c, *x*</p>"},
		{"`*a*` `` b`c ``", "<p><code>*a*</code> <code>b`c</code></p>"},
		{"[a](http://x.invalid/b_(c)) http://y.invalid.", `<p><a href="http://x.invalid/b_(c)">a</a> <a href="http://y.invalid">http://y.invalid</a>.</p>`},
		{"3. a\n  - b\n\n4. c\n- d", `<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol><ul><li><p>d</p></li></ul>`},
		{"- a\n  ```\n  x\n\n   y\n  ```", "<ul><li><p>a</p><div><pre><code>x\n\n y</code></pre></div></li></ul>"},
		{"````\n```\n**x**", "<div><pre><code>```\n**x**</code></pre></div>"},
		{"```go\nif x // 1\n```", `<div><pre><code><span class="keyword">if</span> x <span class="comment">// 1</span></code></pre></div>`},
		{"> a\n> > b", "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>"},
		{"a|b\n-|-:\nc\\|d|e", `<div><table><thead><tr><th>a</th><th class="right">b</th></tr></thead>` +
			`<tbody><tr><td>c|d</td><td class="right">e</td></tr></tbody></table></div>`},
	} {
		if got := p.markup(test[0]); got != test[1] {
			t.Errorf("%q\n got %s\nwant %s", test[0], got, test[1])
		}
	}

	// A model that loops must not hang the page or overflow its stack.
	for _, unit := range []string{">", "- ", "*", "*a ", "**a ", "`", "[", "[a](", "_a ", "*`a` ", "|"} {
		p.Await(`import('./assets/markdown.js').then(({renderMarkdown}) => {
			const box = document.createElement('div');
			renderMarkdown(box, `+harness.Quote(unit)+`.repeat(10000) + 'end');
			return box.textContent.includes('end');
		})`, "true")
	}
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
