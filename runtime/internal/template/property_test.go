package template

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Only the input has a Q and only the template a Z, so the output shows where each byte came from.
func TestMarksFollowRandomOperations(t *testing.T) {
	operations := []string{
		`(%s|trim)`, `(%s|upper)`, `(%s|lower)`, `(%s|title)`, `(%s|capitalize)`, `(%s|reverse)`, `(%s|tojson)`, `(%s|escape)`,
		`(%s|center(12))`, `(%s|indent('Z'))`, `(%s|list|sort|join('Z'))`, `(%s|list|unique|join)`, `(%s|truncate(6, 1, 'Z', 0))`,
		`%s[1:]`, `%s[::-2]`, `(%s * 2)`, `('Z' ~ %s)`, `(%s + 'éZ' + u)`, `%s.replace(' ', 'Z')`, `'Z,Z'.replace(',', %s)`,
		`(%s.split(',')|string)`, `u.join(%s.rsplit(' ', 1))`, `(%s.partition('é')|last)`, `('Z%%5sZ' %% %s)`, `'Z{:Z^9}'.format(%s)`,
		`({%s: 'Z'}|tojson(indent=1))`, `(%s.splitlines()|join('Z'))`, `%s.ljust(9, 'Z')`,
	}
	random, checked := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		expression := "u"
		for range 1 + random.IntN(6) {
			expression = fmt.Sprintf(operations[random.IntN(len(operations))], expression)
		}
		got, err := render("{{ "+expression+" }}", []byte(`{"u": " Qé,\n\"q Q "}`))
		if err != nil {
			t.Fatalf("%s: %v", expression, err)
		}
		for i, c := range []byte(got.String()) {
			if c |= ' '; c != 'q' && c != 'z' {
				continue
			}
			if checked++; got.HasUntrusted(i, i+1) != (c == 'q') {
				t.Fatalf("%s gives %s", expression, bracketUntrusted(got))
			}
		}
	}
	if checked < 5000 {
		t.Errorf("only %d bytes were checked", checked)
	}
}

// A damaged template renders or gives an error of one line, and never panics.
func TestSplicedTemplates(t *testing.T) {
	sources, variables := slices.Sorted(maps.Keys(goldenCases(t))), readFile(t, "variables.json")
	random, rendered := rand.New(rand.NewPCG(3, 4)), 0
	words := func() []string { return strings.Split(sources[random.IntN(len(sources))], " ") }
	for range 5000 {
		spliced, donor := words(), words()
		spliced[random.IntN(len(spliced))] = donor[random.IntN(len(donor))]
		source := strings.Join(spliced, " ")
		if _, err := render(source, variables); err == nil {
			rendered++
		} else if !strings.HasPrefix(err.Error(), "line ") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %q", source, err)
		}
	}
	if rendered < 500 {
		t.Errorf("only %d templates rendered", rendered)
	}
}
