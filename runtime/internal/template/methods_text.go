package template

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type textMethod = func(c call, t Text) Value

// findTextMethod knows Python's string methods. Those whose result is new text pay for it here.
func findTextMethod(name string) textMethod {
	if method := findTextQuery(name); method != nil {
		return method
	}
	method := findTextMaker(name)
	if method == nil {
		return nil
	}
	return func(c call, t Text) Value { return c.made(method(c, t)) }
}

func findTextQuery(name string) textMethod {
	switch name {
	case "strip", "lstrip", "rstrip":
		return func(c call, t Text) Value { return strip(c, t, name != "rstrip", name != "lstrip") }
	case "startswith":
		return affixTest(strings.HasPrefix)
	case "endswith":
		return affixTest(strings.HasSuffix)
	case "removeprefix":
		return func(c call, t Text) Value {
			return t.from(len(t.s) - len(strings.TrimPrefix(t.s, needText(c.need(0, "")).s)))
		}
	case "removesuffix":
		return func(c call, t Text) Value { return t.slice(0, len(strings.TrimSuffix(t.s, needText(c.need(0, "")).s))) }
	case "find", "index":
		return finder(strings.Index, name == "index")
	case "rfind", "rindex":
		return finder(strings.LastIndex, name == "rindex")
	case "count":
		return func(c call, t Text) Value {
			part, _ := searched(c, t)
			return strings.Count(part, needText(c.need(0, "")).s)
		}
	case "isalpha":
		return classTest(unicode.IsLetter)
	case "isdigit", "isdecimal":
		return classTest(unicode.IsDigit)
	case "isnumeric":
		return classTest(unicode.IsNumber)
	case "isalnum":
		return classTest(func(r rune) bool { return r != '_' && isWordCharacter(r) })
	case "isspace":
		return classTest(isSpace)
	case "isascii":
		return func(_ call, t Text) Value { return isASCII(t.s) }
	case "islower":
		return func(_ call, t Text) Value { return hasOnlyCase(t.s, unicode.IsLower) }
	case "isupper":
		return func(_ call, t Text) Value { return hasOnlyCase(t.s, unicode.IsUpper) }
	}
	return nil
}

func findTextMaker(name string) textMethod {
	switch name {
	case "upper":
		return func(c call, t Text) Value { return c.changeCase(t, upperCase) }
	case "lower":
		return func(c call, t Text) Value { return c.changeCase(t, lowerCase) }
	case "capitalize":
		return func(c call, t Text) Value { return c.capitalizeWords(t, func(rune) bool { return true }) }
	case "title":
		return func(c call, t Text) Value { return c.capitalizeWords(t, isCased) }
	case "split", "rsplit":
		return func(c call, t Text) Value { return List(split(c, t, name == "rsplit")...) }
	case "splitlines":
		return func(c call, t Text) Value { return List(c.lines(t, c.flag(0, "keepends"))...) }
	case "partition", "rpartition":
		return func(c call, t Text) Value { return partition(t, needText(c.need(0, "")).s, name == "rpartition") }
	case "join":
		return func(c call, t Text) Value { return c.join(c.iterate(c.need(0, "")), t) }
	case "replace":
		return func(c call, t Text) Value {
			return c.replace(t, needText(c.need(0, "")), needText(c.need(1, "")), c.get(2, "count", nil))
		}
	case "format":
		return braceFormat
	case "ljust", "rjust", "center":
		return func(c call, t Text) Value { return justify(c, t, name) }
	case "zfill":
		return func(c call, t Text) Value { return align(t, '=', needInt(c.need(0, "")), Trusted("0")) }
	}
	return nil
}

func strip(c call, t Text, left, right bool) Text {
	strips := isSpace
	if set := c.get(0, "chars", nil); set != nil {
		characters := needText(set).s
		strips = func(r rune) bool {
			c.read(set)
			return strings.ContainsRune(characters, r)
		}
	}
	if left {
		t = t.from(len(t.s) - len(strings.TrimLeftFunc(t.s, strips)))
	}
	if right {
		t = t.slice(0, len(strings.TrimRightFunc(t.s, strips)))
	}
	return t
}

// searched applies a search's optional start and end, and says how many characters it skipped.
func searched(c call, t Text) (part string, skipped int) {
	if len(c.positional) < 2 {
		return t.s, 0
	}
	start, end, _ := sliceBounds(length(t), c.get(1, "", nil), c.get(2, "", nil), nil)
	return t.sliceCharacters(start, end).s, start
}

func affixTest(has func(s, affix string) bool) textMethod {
	return func(c call, t Text) Value {
		part, _ := searched(c, t)
		affixes := []Value{c.need(0, "")}
		if several, ok := affixes[0].(*list); ok {
			affixes = several.items
			c.read(affixes...)
		}
		return slices.ContainsFunc(affixes, func(affix Value) bool { return has(part, needText(affix).s) })
	}
}

func finder(find func(s, part string) int, mustFind bool) textMethod {
	return func(c call, t Text) Value {
		part, skipped := searched(c, t)
		if i := find(part, needText(c.need(0, "")).s); i >= 0 {
			return skipped + utf8.RuneCountInString(part[:i])
		}
		if mustFind {
			fail("index: the substring is not found")
		}
		return -1
	}
}

func classTest(in func(rune) bool) textMethod {
	return func(c call, t Text) Value {
		c.made(t) // looking characters up is as slow as copying them
		return t.s != "" && strings.TrimLeftFunc(t.s, in) == ""
	}
}

// replace changes the first count occurrences, or all if count is nil or negative.
func (r *renderer) replace(t, old, replacement Text, count Value) Text {
	limit := -1
	if count != nil {
		limit = needInt(count)
	}
	var b builder
	for ; limit != 0; limit-- {
		i := strings.Index(t.s, old.s)
		if i < 0 {
			break
		}
		r.spend(1)
		b.write(t.slice(0, i))
		b.write(replacement)
		t = t.from(i + len(old.s))
		if old.s == "" { // it matches before every character and at the end
			if t.s == "" {
				break
			}
			width := byteOffset(t.s, 1)
			b.write(t.slice(0, width))
			t = t.from(width)
		}
	}
	b.write(t)
	return b.text()
}

func justify(c call, t Text, method string) Text {
	width, fill := needInt(c.need(0, "")), needText(c.get(1, "", Trusted(" ")))
	switch method {
	case "ljust":
		return align(t, '<', width, fill)
	case "rjust":
		return align(t, '>', width, fill)
	}
	return center(t, width, fill)
}

// center is str.center, which unlike format's ^ puts an odd space on the left when the width is odd.
func center(t Text, width int, fill Text) Text {
	spare := max(width, length(t)) - length(t)
	left := spare/2 + spare&width&1
	return concatenate(fill.repeat(left), t, fill.repeat(spare-left))
}
