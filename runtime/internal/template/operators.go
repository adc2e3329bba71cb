package template

import (
	"math"
	"slices"
)

// operate applies a binary operator that needs both of its operands.
func (r *renderer) operate(operator string, a, b Value) Value {
	textA, aIsText := a.(Text)
	textB, bIsText := b.(Text)
	listA, aIsList := a.(*list)
	listB, bIsList := b.(*list)
	switch {
	case operator == "~":
		return r.made(concatenate(r.text(a), r.text(b)))
	case operator == "+" && aIsText && bIsText:
		return r.made(addTexts(textA, textB))
	case operator == "+" && aIsList && bIsList && listA.kind == listB.kind:
		checkItems(len(listA.items) + len(listB.items))
		return r.made(&list{listA.kind, slices.Concat(listA.items, listB.items)})
	case operator == "%" && aIsText:
		return r.made(r.percentFormat(textA, b))
	case operator == "*" && aIsText:
		return r.made(textA.repeat(needInt(b)))
	case operator == "*" && aIsList:
		count := min(max(needInt(b), 0), maxItems+1)
		checkItems(len(listA.items) * count)
		return r.made(&list{listA.kind, slices.Repeat(listA.items, count)})
	case operator == "*" && (bIsText || bIsList):
		return r.operate(operator, b, a)
	}
	return arithmetic(operator, a, b)
}

// addTexts follows MarkupSafe: beside text marked safe, the other operand is escaped.
func addTexts(a, b Text) Text {
	if !a.markup && !b.markup {
		return concatenate(a, b)
	}
	sum := concatenate(escapeHTML(a), escapeHTML(b))
	sum.markup = true
	return sum
}

func arithmetic(operator string, a, b Value) Value {
	x, aIsNumber := asFloat(a)
	y, bIsNumber := asFloat(b)
	if !aIsNumber || !bIsNumber {
		mustExist(a, b)
		if is[hugeInteger](a) || is[hugeInteger](b) {
			failOverflow()
		}
		fail("%s does not apply to %s and %s", operator, typeName(a), typeName(b))
	}
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") || operator == "**" && x == 0 && y < 0 {
		fail("division by zero")
	}
	result := floatArithmetic(operator, x, y)
	if is[float64](a) || is[float64](b) || operator == "/" || operator == "**" && y < 0 {
		return result
	}
	// Python's integers have no limit. The float shows, to within its rounding, when ours would wrap around.
	if !(math.Abs(result) < 1<<63-1<<12) {
		failOverflow()
	}
	return integerArithmetic(operator, needInt(a), needInt(b))
}

func failOverflow() { fail("an integer is beyond 64 bits") }

func floatArithmetic(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return math.Pow(x, y)
	case "//":
		return math.Round((x - floatArithmetic("%", x, y)) / y)
	}
	remainder := math.Mod(x, y)
	if remainder != 0 && remainder < 0 != (y < 0) {
		remainder += y
	}
	return math.Copysign(remainder, y)
}

func integerArithmetic(operator string, x, y int) int {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		power := 1
		for ; y > 0; x, y = x*x, y/2 {
			if y%2 == 1 {
				power *= x
			}
		}
		return power
	}
	quotient, remainder := x/y, x%y
	if remainder != 0 && remainder < 0 != (y < 0) { // Python rounds down, Go toward zero
		quotient, remainder = quotient-1, remainder+y
	}
	if operator == "//" {
		return quotient
	}
	return remainder
}
