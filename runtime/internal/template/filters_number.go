package template

import (
	"math"
	"strconv"
	"strings"
)

func absolute(_ call, v Value) Value {
	if math.Signbit(needFloat(v)) {
		return arithmetic("*", -1, v)
	}
	return arithmetic("*", 1, v)
}

func toInt(c call, v Value) Value {
	if i, ok := asInt(v); ok {
		return i
	}
	if is[hugeInteger](v) {
		return v
	}
	if t, ok := v.(Text); ok {
		if i, err := parseInt(strings.TrimFunc(t.s, isSpace), needInt(c.get(1, "base", 10))); err == nil {
			return i
		}
	}
	f, ok := parseFloat(v)
	if !ok || math.IsNaN(f) || math.IsInf(f, 0) {
		return c.get(0, "default", 0)
	}
	i, ok := truncate(f)
	if !ok {
		failOverflow()
	}
	return i
}

func parseInt(digits string, base int) (int, error) {
	if prefix, ok := map[int]string{2: "0b", 8: "0o", 16: "0x"}[base]; ok {
		digits = strings.TrimPrefix(strings.ToLower(digits), prefix)
	}
	i, err := strconv.ParseInt(digits, base, 64)
	return int(i), err
}

func toFloat(c call, v Value) Value {
	if f, ok := parseFloat(v); ok {
		return f
	}
	return c.get(0, "default", 0.0)
}

// parseFloat is Python's float.
func parseFloat(v Value) (float64, bool) {
	mustExist(v)
	var digits string
	switch v := v.(type) {
	case Text:
		digits = strings.TrimFunc(v.s, isSpace)
	case hugeInteger:
		digits = string(v)
	default:
		return asFloat(v)
	}
	f, err := strconv.ParseFloat(digits, 64)
	return f, (err == nil || math.IsInf(f, 0)) && !strings.ContainsAny(digits, "xX")
}

func round(c call, v Value) Value {
	const mostDigits = 300
	f, precision := needFloat(v), min(max(needInt(c.get(0, "precision", 0)), -mostDigits), mostDigits)
	scale := math.Pow10(precision)
	switch method := needText(c.get(1, "method", Trusted("common"))).s; {
	case method == "ceil":
		return math.Ceil(f*scale) / scale
	case method == "floor":
		return math.Floor(f*scale) / scale
	case method != "common":
		fail("round's method must be common, ceil or floor")
	case precision < 0:
		f = math.RoundToEven(f/math.Pow10(-precision)) * math.Pow10(-precision)
	case !is[float64](v):
		return needInt(v)
	default: // only the decimal digits show that 2.675 is a little less than it looks
		c.spend(precision)
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'f', precision, 64), 64)
	}
	if i, ok := truncate(f); ok && !is[float64](v) {
		return i
	}
	return f
}
