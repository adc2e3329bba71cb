package markdown

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

// outline writes nodes as tag[values](children), and a formula as its source.
func outline(nodes []Node) string {
	var b strings.Builder
	for _, n := range nodes {
		var values []string
		for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
			if n.Attributes[name] != "" && name != "title" {
				values = append(values, n.Attributes[name])
			}
		}
		b.WriteString(n.Tag)
		if values != nil {
			fmt.Fprint(&b, values)
		}
		switch n.Tag {
		case "":
			b.WriteString(n.Text)
		case "math", "pre":
			b.WriteString("(" + n.Text + ")")
		default:
			b.WriteString("(" + outline(n.Children) + ")")
		}
	}
	return b.String()
}

func check(t *testing.T, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		source := strings.ReplaceAll(c[0], "´", "`")
		if got, want := outline(Parse(source)), strings.ReplaceAll(c[1], "´", "`"); got != want {
			t.Errorf("%q\n got %q\nwant %q", source, got, want)
		}
	}
}

func TestBlocksAndSpans(t *testing.T) {
	check(t, [][2]string{
		{"# A\r\ntext\nmore  \nend\r\n---", "h1(A)p(text\nmore\nend)hr()"},
		{"**a *b* c** _d_ ~~e~~ ***f***", "p(strong(a em(b) c) em(d) del(e) em(strong(f)))"},
		{`**.NET** **\(x\)**`, `p(strong(.NET) strong(math(\(x\))))`},
		{"**注意：**这 **H**ello **Note:**x", "p(strong(注意：)这 strong(H)ello strong(Note:)x)"},
		{`\*x\* a\_b \$5 ´*a*´ ´´ b´c ´´`, "p(*x* a_b $5 code(*a*) code(b´c))"},
		{"3. a\n  - b\n\n7. c\n7. d\n- e", "ol(li[3](p(a)ul(li(p(b))))li[7](p(c))li(p(d)))ul(li(p(e)))"},
		{"> a\n> > b\n\n    c", "blockquote(p(a)blockquote(p(b)))pre(c)"},
		{"[a](http://x.invalid/b_(c)) ![](https://p) <mailto:m@n>", "p(a[http://x.invalid/b_(c)](a) a[https://p](https://p) a[mailto:m@n](mailto:m@n))"},
		{"http://x.invalid/b_(c) (http://localhost:80/a_b_).", "p(a[http://x.invalid/b_(c)](http://x.invalid/b_(c)) (a[http://localhost:80/a_b](http://localhost:80/a_b)_).)"},
	})
}

func TestTextThatLooksLikeMarkupIsKept(t *testing.T) {
	for _, text := range []string{
		"w*h*d", "2*3*4 and x**2 + y**2", "(a+b)*c*(d)", "a * b * c", "*args, **kwargs", "src/**/*.go,*.md", "snake_case_name __init__", "~5 to ~10~",
		`C:\Users\me\.ssh`, `\\server\share\_x\*.txt`, `C:\*.* .\_a`, `\d+\.\d+ \(`, "cd C:\\\nmake \\\nall",
		"$5 or $6, $5-$6, 5$/6$", "$HOME/$USER $a:${b}", "a[i](x) [b](javascript:c) ![d](/e)", "[1]: ftp://a.b/c", "a\n===", "a\n--\nb|c",
		"<b>x</b> <!-- y --> &lt; vector<std::string>", "a | b || c",
	} {
		check(t, [][2]string{{text, "p(" + text + ")"}})
	}
}

func TestFencesStayWhole(t *testing.T) {
	check(t, [][2]string{
		{"´´´´\n´´´\n**x**", "pre(´´´\n**x**)"},
		{"´´´text\n1. a\n   ´´´sh\n   b\n   ´´´\nc\n´´´\nd", "pre[text](1. a\n   ´´´sh\n   b\n   ´´´\nc)p(d)"},
		{"´´´md\n´´´sh\nb\n´´´\nc\n´´´\nd", "pre[md](´´´sh\nb\n´´´\nc)p(d)"},
		{"- a\n  ´´´\n  x\n\n   y\n  ´´´\n- b", "ul(li(p(a)pre(x\n\n y))li(p(b)))"},
		{"1. a\n   ´´´py\nif x:\n\ty\n- z\n´´´\n2. b", "ol(li[1](p(a)pre[py](if x:\n\ty\n- z))li[2](p(b)))"},
		{"1. a\n\n        ´´´\n        x\n        ´´´", "ol(li[1](p(a)pre(x)))"},
		{"- ´´´make\n  a:\n  \tb\n  ´´´", "ul(li(pre[make](a:\n\tb)))"},
		{"a\n\t´´´go\n\tx\n\t\ty\n\t´´´\nb", "p(a)pre[go](x\n\ty)p(b)"},
		{"-\ta\n\t´´´\n\tx\n\t\ty\n\t´´´", "ul(li(p(a)pre(x\n\ty)))"},
		{"> - ´´´\n> x\n>   ´´´\ny", "blockquote(ul(li(pre(x))))p(y)"},
	})
}

func TestTablesLoseNoCell(t *testing.T) {
	for row, want := range map[string]string{
		`|x \|\| y|z|`: "td(x || y)td[right](z)", `| x || y | z |`: "td(x || y)td[right](z)", "|´x|y´|z|": "td(code(x|y))td[right](z)",
		`|´x\|y´|z\|`: "td(code(x|y))td[right](z|)", "|$|x|$|z|": "td(math($|x|$))td[right](z)", "|$|$|": "td($)td[right]($)",
		"|w|x|y|z|": "td(w)td[right](x|y|z)", "||z|": "td()td[right](z)",
	} {
		check(t, [][2]string{{"a|b\n-|-:\n" + row, "table(thead(tr(th(a)th[right](b)))tbody(tr(" + want + ")))"}})
	}
}

func TestFormulas(t *testing.T) {
	check(t, [][2]string{
		{`\(x^2\), $a*b*c$ and $ x_1 $`, `p(math(\(x^2\)), math($a*b*c$) and math($ x_1 $))`},
		{`so $$a$$ \[b\]`, `p(so math[block]($$a$$) math[block](\[b\]))`},
		{"so\n\\[\na\n- b\n\\] c", "p(so)p(math[block](\\[\na\n- b\n\\])c)"},
		{"$$\na *b*\n\nc", "p(span[tex]($$\na *b*))p(c)"},
		{`\(\unknown{*a*}\)`, `p(span[tex](\(\unknown{*a*}\)))`},
	})
}

func depth(nodes []Node) (deepest int) {
	for _, n := range nodes {
		deepest = max(deepest, 1+depth(n.Children))
	}
	return deepest
}

func TestAModelThatLoopsMakesAShallowTree(t *testing.T) {
	for _, unit := range []string{">", "- ", "*", "*a ", "`", "[", "[a](http://", "_a ", "|", "$", `\(`, "|-", "a|b\n-|-\n"} {
		for _, text := range []string{strings.Repeat(unit, 3000) + "end", strings.Repeat(unit, 3000) + "end" + strings.Repeat(" a*", 3000)} {
			if nodes := Parse(text); depth(nodes) > 3*maxDepth || !strings.Contains(outline(nodes), "end") {
				t.Errorf("%q repeated: depth %d, or the end is lost", unit, depth(nodes))
			}
		}
	}
	if nodes := Parse(strings.Repeat("|a", 3000) + "\n" + strings.Repeat("|-", 3000) + strings.Repeat("\nb", 3000)); nodes[0].Tag != "p" {
		t.Errorf("nine million empty cells made a %s", nodes[0].Tag)
	}
}

// countQ counts a letter in all that a reader is shown. A link may show its address twice.
func countQ(t interface{ Fatalf(string, ...any) }, nodes []Node) (count int) {
	for _, n := range nodes {
		if n.Tag == "a" && !patterns().live.MatchString(n.Attributes["href"]) || strings.ContainsAny(n.Text, maskedPipe+maskedDash) {
			t.Fatalf("%+v is not fit to show", n)
		}
		count += strings.Count(n.Text+n.Attributes["language"]+n.Attributes["title"], "Q")
		if n.Tag != "math" {
			count += countQ(t, n.Children)
		}
	}
	return count
}

func TestNoLetterIsLostAndLaterBlocksParseAlone(t *testing.T) {
	parts := []string{
		"*", "**", "_", "`", "```", "~~", `\`, "\n", "\n", "\n\n", " ", "  ", "\t", "- ", "1. ", "#", ">", "|", "|-|\n", "-|-\n",
		"$", "$$", `\(`, `\)`, `\[`, `\]`, "[", "](", "http://", ")", "<", "&", "Q", "Q", "Q", "語",
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 5, 50).Draw(t, "parts"), "")
		nodes := Parse(text)
		if countQ(t, nodes) < strings.Count(text, "Q") {
			t.Fatalf("%q became %q", text, outline(nodes))
		}
		lines := strings.Split(text, "\n")
		for i, n := range nodes {
			if i == 0 || strings.TrimFunc(lines[max(n.Line-1, 0)], unicode.IsSpace) != "" || n.Line == nodes[i-1].Line {
				continue
			}
			if alone := Parse(strings.Join(lines[n.Line:], "\n")); outline(alone) != outline(nodes[i:]) {
				t.Fatalf("%q from line %d is %q, not %q", text, n.Line, outline(alone), outline(nodes[i:]))
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("1. Q\n\t```\nQ\n```\n> $$\n> Q\n$$ [Q](http://Q)\n\nQ|`Q|`\n-|-\n*Q*|\\(Q\\)|Q")
	f.Fuzz(func(t *testing.T, text string) {
		if nodes := Parse(text); countQ(t, nodes) < strings.Count(text, "Q") {
			t.Fatalf("%q became %q", text, outline(nodes))
		}
		var lines Lines
		for line := range strings.SplitSeq(clean(text), "\n") {
			if start := lines.Peek(line).Start; start < 0 || start > len(line) {
				t.Fatalf("%q starts at %d", line, start)
			}
			lines.Add(line)
		}
	})
}
