package template

import "unicode"

// applyTest answers "v is name".
func applyTest(name string, c call, v Value) bool {
	if result, ok := testType(name, v); ok {
		return result
	}
	if operator, ok := testOperators[name]; ok {
		return c.holds(operator, v, c.need(0, "other"))
	}
	c.read(v)
	switch name {
	case "odd":
		return c.equal(arithmetic("%", v, 2), 1)
	case "even":
		return c.equal(arithmetic("%", v, 2), 0)
	case "divisibleby":
		return c.equal(arithmetic("%", v, c.need(0, "num")), 0)
	case "lower":
		return hasOnlyCase(c.text(v).s, unicode.IsLower)
	case "upper":
		return hasOnlyCase(c.text(v).s, unicode.IsUpper)
	case "sameas":
		return v == c.need(0, "other")
	case "filter":
		return findFilter(c.text(v).s) != nil
	}
	fail("the test %.40q is not supported", name)
	return false
}

var testOperators = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func testType(name string, v Value) (result, known bool) {
	switch name {
	case "defined":
		return !is[undefined](v), true
	case "undefined":
		return is[undefined](v), true
	case "none":
		return v == nil, true
	case "true":
		return v == true, true
	case "false":
		return v == false, true
	case "boolean":
		return is[bool](v), true
	case "integer":
		return is[int](v) || is[hugeInteger](v), true
	case "float":
		return is[float64](v), true
	case "number":
		return is[int](v) || is[hugeInteger](v) || is[float64](v) || is[bool](v), true
	case "string":
		return is[Text](v), true
	case "escaped":
		t, _ := v.(Text)
		return t.markup, true
	case "mapping":
		return is[*Dict](v), true
	// Jinja goes by what a value can do, so a dict is a sequence and undefined is all three of these.
	case "iterable":
		return is[*list](v) || is[Text](v) || is[*Dict](v) || is[undefined](v), true
	case "sequence":
		l, ok := v.(*list)
		return ok && l.canIndex() || is[Text](v) || is[*Dict](v) || is[undefined](v), true
	case "callable":
		return is[*function](v) || is[*loop](v) || is[undefined](v), true
	}
	return false, false
}
