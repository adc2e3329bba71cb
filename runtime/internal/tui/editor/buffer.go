package editor

import (
	"slices"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// A buffer is the text being edited. Positions are in bytes.
type buffer struct {
	text   string
	cursor int
	// killed is what Ctrl-Y puts back.
	killed string
}

func (b *buffer) insert(text string) {
	text = printable(text)
	b.text = b.text[:b.cursor] + text + b.text[b.cursor:]
	b.cursor += len(text)
}

// printable drops control characters but for newline and tab.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

func (b *buffer) delete(from, to int) {
	b.text, b.cursor = b.text[:from]+b.text[to:], from
}

func (b *buffer) kill(from, to int) {
	if from < to {
		b.killed = b.text[from:to]
		b.delete(from, to)
	}
}

// previous returns the start of the grapheme cluster before the cursor.
func (b *buffer) previous() int {
	start := max(b.lineStart()-1, 0)
	for clusters, line := uniseg.NewGraphemes(b.text[b.lineStart():b.cursor]), b.lineStart(); clusters.Next(); {
		start, _ = clusters.Positions()
		start += line
	}
	return start
}

func (b *buffer) next() int {
	cluster, _, _, _ := uniseg.FirstGraphemeClusterInString(b.text[b.cursor:], -1)
	return b.cursor + len(cluster)
}

func notSpace(r rune) bool { return !unicode.IsSpace(r) }

func (b *buffer) wordStart() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(b.text[:b.cursor], unicode.IsSpace), notSpace))
}

func (b *buffer) wordEnd() int {
	return len(b.text) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(b.text[b.cursor:], unicode.IsSpace), notSpace))
}

func (b *buffer) lineStart() int { return strings.LastIndexByte(b.text[:b.cursor], '\n') + 1 }

func (b *buffer) lineEnd() int {
	line, _, _ := strings.Cut(b.text[b.cursor:], "\n")
	return b.cursor + len(line)
}

// A history holds the messages of this run. None is written to disk.
type history struct {
	sent []string
	// drafts is sent and the new message, with the changes made while browsing them.
	drafts []string
	index  int
}

func (h *history) begin() { h.drafts, h.index = append(slices.Clone(h.sent), ""), len(h.sent) }

func (h *history) add(text string) {
	if strings.TrimSpace(text) != "" && (len(h.sent) == 0 || h.sent[len(h.sent)-1] != text) {
		h.sent = append(h.sent, text)
	}
}

func (h *history) move(step int, current string) (string, bool) {
	if h.index+step < 0 || h.index+step >= len(h.drafts) {
		return "", false
	}
	h.drafts[h.index] = current
	h.index += step
	return h.drafts[h.index], true
}
