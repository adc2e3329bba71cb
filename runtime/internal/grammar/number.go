package grammar

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// A number in a reply has at most these digits, unless its bounds call for more.
// Otherwise a model could add digits forever.
const (
	wholeDigits    = 20 // as a uint64 has
	fractionDigits = 20
	boundedDigits  = 15 // of a fraction within bounds, so that a float64 does not round 0.99... up to 1
)

// A bound is a minimum or a maximum.
type bound struct {
	value           *big.Rat
	upper, excluded bool
}

func (b bound) admits(x *big.Rat) bool {
	order := x.Cmp(b.value)
	return order == 0 && !b.excluded || order != 0 && order < 0 == b.upper
}

// numeric returns the bounds and divisors of a shape, and pays for one use of each.
func (b *budget) numeric(s shape) (bounds []bound, divisors []*big.Rat) {
	for _, schema := range s {
		bounds, divisors = append(bounds, schema.bounds...), append(divisors, schema.divisors...)
	}
	words := func(x *big.Rat) int { return len(x.Num().Bits()) + len(x.Denom().Bits()) }
	for _, bound := range bounds {
		b.spend(words(bound.value))
	}
	for _, divisor := range divisors {
		b.spend(words(divisor))
	}
	return bounds, divisors
}

func (b *budget) admitsNumber(s shape, x *big.Rat) bool {
	bounds, divisors := b.numeric(s)
	return !slices.ContainsFunc(bounds, func(b bound) bool { return !b.admits(x) }) &&
		!slices.ContainsFunc(divisors, func(d *big.Rat) bool { return !new(big.Rat).Quo(x, d).IsInt() })
}

// digits returns those of |x| before and after the point. X came from a decimal, so they end.
func digits(x *big.Rat) (whole, fraction string) {
	places, _ := x.FloatPrec()
	whole, fraction, _ = strings.Cut(new(big.Rat).Abs(x).FloatString(places), ".")
	return whole, fraction
}

// numbers accepts the decimals within the bounds that are multiples of all the divisors.
func (b *budget) numbers(integers bool, bounds []bound, divisors []*big.Rat) automaton {
	mostWhole, mostFraction := wholeDigits, fractionDigits
	if len(bounds) > 0 {
		mostFraction = boundedDigits
	}
	for _, bound := range bounds {
		whole, fraction := digits(bound.value)
		if mostFraction = max(mostFraction, len(fraction)+1); !bound.admits(new(big.Rat)) {
			mostWhole = max(mostWhole, len(whole)+1)
		}
	}
	var a automaton
	for _, bound := range bounds {
		// Generated schemas often give the range of a float64, which the digits cannot leave.
		if whole, _ := digits(bound.value); len(whole) <= mostWhole {
			a = b.intersect(a, b.whole(bound.pattern()))
		}
	}
	positive := fmt.Sprintf(`[1-9]\d{0,%d}`, mostWhole-1)
	syntax := `0|-?` + positive
	if !integers {
		fraction := fmt.Sprintf(`(\.\d{1,%d})?`, mostFraction)
		syntax = `0` + fraction + `|-?` + positive + fraction + fmt.Sprintf(`|-0\.\d{0,%d}[1-9]`, mostFraction-1)
		if len(bounds)+len(divisors) == 0 {
			syntax = `(` + syntax + `)([eE][+-]?\d\d?)?`
		}
	}
	a = b.intersect(a, b.whole(syntax))
	for _, divisor := range divisors {
		a = b.intersect(a, b.multiples(divisor))
	}
	return a
}

// pattern matches the decimals that the bound admits, given that they are well formed and not -0.
func (b bound) pattern() string {
	// Seen from zero, the side of the bound's sign is cut and the other is all in or all out.
	same, opposite, outward := "", `-.*`, !b.upper
	if b.value.Sign() < 0 {
		same, opposite, outward = "-", `\d.*`, b.upper
	}
	whole, fraction := digits(b.value)
	ways := magnitudes(whole, fraction, outward)
	switch {
	case !b.excluded && fraction == "":
		ways = append(ways, whole+`(\.0+)?`)
	case !b.excluded:
		ways = append(ways, whole+`\.`+fraction+`0*`)
	}
	for i := range ways {
		ways[i] = same + ways[i]
	}
	if !outward {
		ways = append(ways, opposite)
	}
	return strings.Join(ways, "|")
}

// magnitudes returns patterns for the unsigned decimals above or below whole.fraction.
func magnitudes(whole, fraction string, above bool) (ways []string) {
	const anyFraction = `(\.\d+)?`
	differ := func(prefix string, digit byte, rest string) {
		if above && digit < '9' {
			ways = append(ways, fmt.Sprintf(`%s[%c-9]%s`, prefix, digit+1, rest))
		} else if !above && digit > '0' {
			ways = append(ways, fmt.Sprintf(`%s[0-%c]%s`, prefix, digit-1, rest))
		}
	}
	for i := range len(whole) {
		differ(whole[:i], whole[i], fmt.Sprintf(`\d{%d}`, len(whole)-i-1)+anyFraction)
	}
	for i := range len(fraction) {
		prefix := whole + `\.` + fraction[:i]
		differ(prefix, fraction[i], `\d*`)
		if !above {
			ways = append(ways, strings.TrimSuffix(prefix, `\.`))
		}
	}
	if above {
		return append(ways, fmt.Sprintf(`\d{%d,}`, len(whole)+1)+anyFraction, whole+`\.`+fraction+`0*[1-9]\d*`)
	}
	if len(whole) > 1 {
		ways = append(ways, fmt.Sprintf(`\d{1,%d}`, len(whole)-1)+anyFraction)
	}
	return ways
}

// multiples accepts the multiples of a positive decimal, written with no more places than it has.
func (b *budget) multiples(divisor *big.Rat) automaton {
	whole, fraction := digits(divisor)
	scaled, _ := new(big.Int).SetString(whole+fraction, 10)
	if !scaled.IsInt64() || scaled.Int64() > maxEdges {
		fail("multipleOf %.30s has too many digits", divisor.FloatString(len(fraction)))
	}
	modulus := int(scaled.Int64())
	type progress struct {
		remainder, places int
		afterPoint        bool
	}
	return explore(b, progress{}, func(p progress, add func(runeSet, progress)) bool {
		next := p
		if p.afterPoint {
			next.places++
		} else {
			add(setOf("-"), p)
			add(setOf("."), progress{remainder: p.remainder, afterPoint: true})
		}
		for digit := 0; digit < 10 && next.places <= len(fraction); digit++ {
			next.remainder = (10*p.remainder + digit) % modulus
			add(runeSet{{'0' + rune(digit), '0' + rune(digit)}}, next)
		}
		for range len(fraction) - p.places {
			p.remainder = 10 * p.remainder % modulus
		}
		return p.remainder == 0
	})
}
