package tex

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// outline writes an element as tag(children), a row as its children in braces, and a token as its text.
func outline(e Element) string {
	var children []string
	for _, child := range e.Children {
		if text := outline(child); text != "" {
			children = append(children, text)
		}
	}
	switch {
	case children == nil:
		return e.Text
	case e.Tag == "mrow":
		return "{" + strings.Join(children, " ") + "}"
	}
	return e.Tag + "(" + strings.Join(children, " ") + ")"
}

func TestFormulas(t *testing.T) {
	for source, want := range map[string]string{
		`x^23 - 1,000.5`:                         "{msup(x 2) 3 − 1,000.5}",
		`\frac12 \le \sqrt[3]{a_i^2}`:            "{mfrac(1 2) ≤ mroot(msubsup(a i 2) 3)}",
		`\sum_{k=1}^n \int_0^\infty f''`:         "{munderover(∑ {k = 1} n) msubsup(∫ 0 ∞) msup(f {′ ′})}",
		`\lim_{x\to0}\sin^2 x`:                   "{munder(lim {x → 0}) msup(sin 2) x}",
		`\left\{\binom nk\right.`:                "{{ {( mfrac(n k) )}}",
		`\mathbb{RA}\mathbf{v1}\mathcal L x`:     "{{ℝ 𝔸} {𝐯 𝟏} ℒ x}",
		`\boxed{5\text{ \% off}}\hat y`:          "{{{5 \u00A0%\u00A0off}} mover(y ˆ)}",
		`\begin{bmatrix}a&b\\c&d\\\end{bmatrix}`: "{[ mtable(mtr(mtd(a) mtd(b)) mtr(mtd(c) mtd(d))) ]}",
		`a&=b\\[2pt]&\not\in c`:                  "mtable(mtr(mtd(a) mtd({= b})) mtr(mtd({∈\u0338 c})))",
	} {
		if e, err := Parse(source); err != nil || outline(e) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", source, outline(e), err, want)
		}
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	for _, source := range []string{
		`\href{a}{b}`, `\frac{a}`, `{a`, `a}`, `x^`, `\left(a`, `a\right)`, `\left x\right)`, `\text{\alpha}`, `\`, `\not x`,
		`\begin{cases}a\end{matrix}`, `\begin{tikzpicture}`, strings.Repeat("{", 1e5), strings.Repeat(`\sqrt`, 1e5), strings.Repeat(`\textstyle`, 1e5),
	} {
		if e, err := Parse(source); err == nil {
			t.Errorf("%.40s became %s", source, outline(e))
		}
	}
}

var arity = map[string]int{"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "munder": 2, "mover": 2, "msubsup": 3, "munderover": 3}

func isWellFormed(e Element) bool {
	for _, child := range e.Children {
		if !isWellFormed(child) {
			return false
		}
	}
	return strings.HasPrefix(e.Tag, "m") && (arity[e.Tag] == 0 || arity[e.Tag] == len(e.Children))
}

func TestAFormulaIsWholeOrRefused(t *testing.T) {
	parts := strings.Fields(`7 7 7 x x + { } {7} {7} ^ _ ' & \\ [ ] \frac \sqrt \left( \right) \sum \sin \text{7} \hat \big| \displaystyle \begin{cases} \end{cases}`)
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 10).Draw(t, "parts"), " ")
		if e, err := Parse(source); err == nil && (!isWellFormed(e) || strings.Count(outline(e), "7") != strings.Count(source, "7")) {
			t.Fatalf("%s became %s", source, outline(e))
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`\begin{cases}\frac{a_1}{\sqrt[3]b}&\text{if }\left|x\right.\\\mathbb R\end{cases}`)
	f.Fuzz(func(t *testing.T, source string) {
		if e, err := Parse(source); err == nil && !isWellFormed(e) {
			t.Fatalf("%q became %+v", source, e)
		}
	})
}
