// Package style colours text for a terminal, in the eight colours that follow the user's theme.
package style

// A Style is the parameters of an SGR escape sequence.
type Style string

// The styles. Plain adds no sequence at all.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Dim     Style = "2"
	Italic  Style = "3"
	Strike  Style = "9"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// With returns both styles at once.
func (s Style) With(other Style) Style {
	if s == Plain || other == Plain {
		return s + other
	}
	return s + ";" + other
}

// Apply returns styled text that ends in the plain style, so that output may stop anywhere.
func (s Style) Apply(text string) string {
	if s == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}
