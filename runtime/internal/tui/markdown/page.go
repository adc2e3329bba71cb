package markdown

import (
	"bytes"
	"strings"

	"github.com/rivo/uniseg"

	"mkbundle/runtime/internal/tui/style"
)

// A run is text in one style.
type run struct {
	text  string
	style style.Style
}

func widthOf(runs []run) (width int) {
	for _, r := range runs {
		width += uniseg.StringWidth(r.text)
	}
	return width
}

func render(runs []run) string {
	var b strings.Builder
	for _, r := range runs {
		b.WriteString(r.style.Apply(r.text))
	}
	return b.String()
}

// A page breaks lines between words.
type page struct {
	ready         bytes.Buffer
	width, column int
	// margin begins each row that a line wraps into.
	margin      string
	marginWidth int

	spaces int
	word   []run
	// joined is set within a word too long to hold back, which the terminal breaks.
	joined bool
}

const tabWidth = 4

// put adds text that must not be broken, such as code that the user may copy.
func (p *page) put(text string, s style.Style) { p.ready.WriteString(s.Apply(text)) }

// hang begins a line with a marker, and its further rows with a margin of the same width.
func (p *page) hang(marker, margin string, width int) {
	p.ready.WriteString(marker)
	p.column = width
	if width < p.width/2 {
		p.margin, p.marginWidth = margin, width
	}
}

// wrap adds prose.
func (p *page) wrap(text string, s style.Style) {
	for _, r := range text {
		switch {
		case r == ' ':
			p.endWord()
			p.spaces++
		case r == '\t':
			p.endWord()
			p.spaces += tabWidth
		case isUnspaced(r):
			p.endWord()
			fallthrough
		default:
			p.addToWord(r, s)
		}
	}
}

func (p *page) addToWord(r rune, s style.Style) {
	if len(p.word) == 0 || p.word[len(p.word)-1].style != s {
		p.word = append(p.word, run{style: s})
	}
	last := &p.word[len(p.word)-1]
	last.text += string(r)
	if len(last.text) > p.width {
		p.endWord()
		p.joined = true
	}
}

func (p *page) endWord() {
	joined := p.joined
	p.joined = false
	if len(p.word) == 0 {
		return
	}
	width := widthOf(p.word)
	if !joined && p.column > p.marginWidth && p.column+p.spaces+width > p.width {
		p.ready.WriteString("\n" + p.margin)
		p.column, p.spaces = p.marginWidth, 0
	}
	p.ready.WriteString(strings.Repeat(" ", p.spaces) + render(p.word))
	p.column = (p.column+p.spaces+width-1)%p.width + 1
	p.spaces, p.word = 0, p.word[:0]
}

func (p *page) endLine() {
	p.endWord()
	p.ready.WriteByte('\n')
	p.column, p.spaces, p.margin, p.marginWidth = 0, 0, "", 0
}
