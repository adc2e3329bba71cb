package lookup

import (
	"math/rand/v2"
	"testing"
)

func tokens(text string) []int32 { return []int32(text) }

func TestGuesses(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "",
		"a":                            "",
		"abcdefg":                      "",
		"one two three; one t":         "wo thr",
		"the cat sat, a cap, the ca":   "t sat,",
		"ab1 ab2 xab":                  "2 xab2",
		"aaa":                          "aaaaaa",
		"x=1; y=2; x=1; z=3; y=2; x=1": "; z=3;",
	} {
		whole, grown := New(tokens(text)), New(nil)
		for _, token := range text {
			grown.Add(token)
		}
		for _, x := range []*Index{whole, grown} {
			got, chance := "", 1.0
			for _, guess := range x.Guesses(nil, 6) {
				if !(guess.Chance > 0 && guess.Chance < chance) {
					t.Errorf("%q: a chance of %v follows one of %v", text, guess.Chance, chance)
				}
				got, chance = got+string(guess.Token), guess.Chance
			}
			if got != want {
				t.Errorf("after %q got %q, want %q", text, got, want)
			}
		}
	}
}

// In random text of 8 letters there is always a match, and it is right one time in 8.
func TestChancesFollowTheText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	x := New(nil)
	var text []int32
	sum := 0.0
	for i := range 2000 {
		text = append(text, random.Int32N(8))
		if x.Add(text[i]); i >= 1000 {
			sum += x.Guesses(nil, 1)[0].Chance
		}
	}
	if mean := sum / 1000; !(mean > 0.08 && mean < 0.18) {
		t.Errorf("the mean chance in random text is %v", mean)
	}
	for _, token := range text[:100] {
		x.Add(token)
	}
	if guess := x.Guesses(nil, 15)[14]; guess.Token != text[114] || !(guess.Chance > 0.8) {
		t.Errorf("far into a quotation got %+v, want token %d", guess, text[114])
	}
}

func TestAnEditDoesNotLoseThePlace(t *testing.T) {
	x := New(tokens("abcdefghijklmnopqrstuvwxyz abcdefghijk"))
	for _, token := range "12n" {
		x.Add(token)
	}
	if guesses := x.Guesses(nil, 1); len(guesses) != 1 || guesses[0].Token != 'o' || !(guesses[0].Chance > 0.5) {
		t.Errorf("got %+v, want a likely o", guesses)
	}
}
