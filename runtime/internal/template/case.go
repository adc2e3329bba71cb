package template

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// Python uses Unicode's full case mappings, in which ß becomes SS; package strings has only the simple ones.

func upperCase(s string) string {
	if isASCII(s) {
		return strings.ToUpper(s)
	}
	return cases.Upper(language.Und).String(s)
}

func lowerCase(s string) string {
	if isASCII(s) {
		return strings.ToLower(s)
	}
	return cases.Lower(language.Und).String(s)
}

func titleCase(s string) string {
	if isASCII(s) {
		return strings.ToUpper(s)
	}
	return cases.Title(language.Und).String(s)
}

func (r *renderer) changeCase(t Text, change func(string) string) Text {
	return t.convert(func(s string) string {
		r.spend(objectSteps + len(s)/4)
		return change(s)
	})
}

// capitalizeWords raises the first character of each run of inWord, and lowers the others.
func (r *renderer) capitalizeWords(t Text, inWord func(rune) bool) Text {
	var b builder
	for {
		start := strings.IndexFunc(t.s, inWord)
		if start < 0 {
			b.write(t)
			return b.text()
		}
		second := start + byteOffset(t.s[start:], 1)
		end := len(t.s) - len(strings.TrimLeftFunc(t.s[second:], inWord))
		b.write(t.slice(0, start))
		b.write(r.changeCase(t.slice(start, second), titleCase))
		b.write(r.changeCase(t.slice(second, end), lowerCase))
		t = t.from(end)
	}
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func isCased(r rune) bool { return unicode.IsLower(r) || unicode.IsUpper(r) || unicode.IsTitle(r) }

// hasOnlyCase is str.islower and str.isupper.
func hasOnlyCase(s string, inCase func(rune) bool) bool {
	return strings.ContainsFunc(s, inCase) && !strings.ContainsFunc(s, func(r rune) bool { return isCased(r) && !inCase(r) })
}
