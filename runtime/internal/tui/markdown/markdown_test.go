package markdown

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"mkbundle/runtime/internal/tui/style"
)

var styled = regexp.MustCompile("\x1b\\[([\\d;]+)m([^\x1b]*)\x1b\\[0m")

// show renders pieces 20 columns wide, and writes each stretch of a style as <STYLE:text>.
func show(pieces ...string) string {
	var output strings.Builder
	w := NewWriter(&output, 20, style.Plain)
	for _, piece := range pieces {
		fmt.Fprint(w, piece)
	}
	w.Close()
	text := output.String()
	for _, s := range []style.Style{style.Dim, style.Green} {
		joint := regexp.MustCompile(fmt.Sprintf("(\x1b\\[%[1]sm[^\x1b]*)\x1b\\[0m\x1b\\[%[1]sm", s))
		for joint.MatchString(text) {
			text = joint.ReplaceAllString(text, "$1")
		}
	}
	return styled.ReplaceAllString(text, "<$1:$2>")
}

func TestStyles(t *testing.T) {
	for text, want := range map[string]string{
		`w*h*d C:\me\.ssh \(a*b*c\) $a *b* c$`:      `w*h*d C:\me\.ssh` + "\n" + `\(a*b*c\) $a *b* c$`,
		"[a b](http://c) d[e](f)":                   "a b <2:(http://c)>\nd[e](f)",
		"**注意：**这是":                                 "<1:注><1:意：>这是",
		"$$\n- a *b*\n$$\n*c*":                      "$$\n- a *b*\n$$\n<3:c>",
		"```\n  ```\n*a*\n```\n*b*":                 "<2:```>\n  ```\n*a*\n<2:```>\n<3:b>",
		"- a\n\t```\n*b*\n\t```\n- c":               "<36:• >a\n<2:\t```>\n*b*\n<2:\t```>\n<36:• >c",
		"|a|b|\n|-|-|\n|x || y|z|":                  "<1:a>       <1:b>\n<2:──────>  <2:─>\nx || y  z",
		"## Title":                                  "<1;36:Title>",
		"**a *b* c** `*d*`":                         "<1:a> <1;3:b> <1:c> <33:*d*>",
		"a_b_c 2*3*4 * *args":                       "a_b_c 2*3*4 * *args",
		`__init__ \*x\* \(`:                         `__init__ *x* \(`,
		"- one two three four five\n  1. x":         "<36:• >one two three four\n  five\n<36:  1. >x",
		"> one two three four five":                 "<2:│ >one two three four\n<2:│ >five",
		"一二三四五六七八九十。百":                              "一二三四五六七八九\n十。百",
		"***":                                       "<2:" + strings.Repeat("─", 20) + ">",
		"```py\nif x_if: 'a\\'#' # **1**\n```\n*a*": "<2:```py>\n<35:if> x_if: <32:'a\\'#'> <2:# **1**>\n<2:```>\n<3:a>",
		"````\n```\n- a long line that stays whole": "<2:````>\n```\n- a long line that stays whole",
		"|a|b|\n|-|-|\n|語語|`c\\|`|\nend":            "<1:a>     <1:b>\n<2:────>  <2:──>\n語語  <33:c|>\nend",
		"|a|\n|-|\n|much too wide for the page|":    "|a|\n|-|\n|much too wide for the page|",
	} {
		if got := show(text); got != want+"\n" {
			t.Errorf("%q\n got %q\nwant %q", text, got, want+"\n")
		}
	}
}

func TestTextAppearsBeforeItsLineEnds(t *testing.T) {
	for _, text := range []string{"so far ", "- **so** far ", "```go\nfar(", "*" + strings.Repeat("far ", 70)} {
		var output strings.Builder
		fmt.Fprint(NewWriter(&output, 80, style.Plain), text)
		if !strings.Contains(output.String(), "far") {
			t.Errorf("%q showed only %q", text, output.String())
		}
	}
}

func TestPiecesMakeNoDifferenceAndNoLetterIsLost(t *testing.T) {
	parts := []string{
		"*", "**", "_", "`", "```", "```go\n", "~", "\\", "\n", "\n", " ", " ", "\t", "-", "#", ">", "|", "|-|\n", "1", ".",
		"$", "$$", `\[`, `\]`, "[", "](", ")", "/", "'", "if", "a", "語", "👩‍🔬", strings.Repeat("long", 30),
	}
	letters := func(text string) string {
		return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) }), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 10, 60).Draw(t, "parts"), "")
		whole := show(text)
		if streamed := show(strings.Split(text, "")...); streamed != whole || letters(whole) != letters(text) {
			t.Fatalf("%q\n   whole %q\nstreamed %q", text, whole, streamed)
		}
	})
}
