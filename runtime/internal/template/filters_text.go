package template

import "strings"

// findTextFilter knows the filters that first make a string of their subject.
func findTextFilter(name string) textMethod {
	switch name {
	case "upper", "lower", "capitalize":
		return findTextMethod(name)
	case "trim":
		return findTextMethod("strip")
	case "string":
		return func(_ call, t Text) Value { return t }
	case "safe":
		return func(_ call, t Text) Value { t.markup = true; return t }
	case "escape", "e":
		return func(_ call, t Text) Value { return escapeHTML(t) }
	case "title":
		return func(c call, t Text) Value {
			return c.capitalizeWords(t, func(r rune) bool { return !isSpace(r) && !strings.ContainsRune("-({[<", r) })
		}
	case "replace":
		return func(c call, t Text) Value {
			return c.replace(t, c.text(c.need(0, "old")), c.text(c.need(1, "new")), c.get(2, "count", nil))
		}
	case "center":
		return func(c call, t Text) Value { return center(t, needInt(c.get(0, "width", 80)), Trusted(" ")) }
	case "format":
		return func(c call, t Text) Value {
			if len(c.named.keys) > 0 {
				return c.percentFormat(t, c.named)
			}
			return c.percentFormat(t, newTuple(c.positional...))
		}
	case "wordcount":
		return func(c call, t Text) Value {
			c.spend(len(t.s))
			return len(strings.FieldsFunc(t.s, func(r rune) bool { return !isWordCharacter(r) }))
		}
	case "indent":
		return indent
	case "truncate":
		return shorten
	}
	return nil
}

func indent(c call, t Text) Value {
	margin := indentation(c.get(0, "width", 4))
	first, blank := c.flag(1, "first"), c.flag(2, "blank")
	var b builder
	for i, line := range c.lines(concatenate(t, Trusted("\n")), false) {
		if i > 0 {
			b.literal("\n")
		}
		if i == 0 && first || i > 0 && (blank || truth(line)) {
			b.write(margin)
		}
		b.write(needText(line))
	}
	return b.text()
}

func shorten(c call, t Text) Value {
	limit, ending := needInt(c.get(0, "length", 255)), needText(c.get(2, "end", Trusted("...")))
	if limit < length(ending) {
		fail("truncate's length of %d leaves no room for its ending", limit)
	}
	if length(t)-limit <= needInt(c.get(3, "leeway", 5)) {
		return t
	}
	t = t.sliceCharacters(0, limit-length(ending))
	if space := strings.LastIndexByte(t.s, ' '); space >= 0 && !c.flag(1, "killwords") {
		t = t.slice(0, space)
	}
	return concatenate(t, ending)
}
