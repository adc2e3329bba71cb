package grammar

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// maxEdges bounds the work on all automata of one schema.
const maxEdges = 400_000

// An automaton is an NFA over characters, which starts at its first state.
// Unlike Exprs, automata can be intersected. A nil one accepts everything.
type automaton []automatonState

type automatonState struct {
	edges   []edge
	accepts bool
}

type edge struct {
	runes runeSet
	to    int
}

// A budget counts the work that a schema has caused.
type budget struct{ spent, objects int }

func (b *budget) spend(amount int) {
	if b.spent += amount; b.spent > maxEdges {
		fail("it is too complex: its alternatives, patterns and bounds take more than %d steps to combine", maxEdges)
	}
}

// explore builds the automaton of the states that start reaches. Visit adds the
// edges of a state, and reports whether it accepts.
func explore[S comparable](b *budget, start S, visit func(s S, add func(runeSet, S)) bool) (a automaton) {
	states, indexes := []S{start}, map[S]int{start: 0}
	for i := 0; i < len(states); i++ {
		var edges []edge
		accepts := visit(states[i], func(runes runeSet, to S) {
			if b.spend(1 + len(runes)/16); len(runes) == 0 {
				return
			}
			if _, ok := indexes[to]; !ok {
				indexes[to], states = len(states), append(states, to)
			}
			edges = append(edges, edge{runes, indexes[to]})
		})
		a = append(a, automatonState{edges, accepts})
	}
	return a
}

func (b *budget) intersect(x, y automaton) automaton {
	if x == nil {
		return y
	}
	if y == nil {
		return x
	}
	return explore(b, [2]int{}, func(s [2]int, add func(runeSet, [2]int)) bool {
		for _, e := range x[s[0]].edges {
			for _, f := range y[s[1]].edges {
				add(e.runes.and(f.runes), [2]int{e.to, f.to})
			}
		}
		return x[s[0]].accepts && y[s[1]].accepts
	})
}

func (b *budget) matches(a automaton, text string) bool {
	if a == nil {
		return true
	}
	states := []int{0}
	for _, r := range text {
		var next []int
		for _, s := range states {
			b.spend(1 + len(a[s].edges)/4)
			for _, e := range a[s].edges {
				if e.runes.has(r) {
					next = append(next, e.to)
				}
			}
		}
		slices.Sort(next)
		states = slices.Compact(next)
	}
	return slices.ContainsFunc(states, func(s int) bool { return a[s].accepts })
}

// expr writes each state as a rule. Encode says how a set of characters is spelled.
func (a automaton) expr(encode func(runeSet) *Expr) *Expr {
	rules := make([]*Expr, len(a))
	for i := range rules {
		rules[i] = newRule("")
	}
	for i, s := range a {
		var ways []*Expr
		for _, e := range s.edges {
			ways = append(ways, Sequence(encode(e.runes), rules[e.to]))
		}
		if s.accepts {
			ways = append(ways, Sequence())
		}
		rules[i].define(Choice(ways...))
	}
	return rules[0]
}

// lengths accepts the texts of least to most characters.
func (b *budget) lengths(least, most int) automaton {
	if least == 0 && most == Unbounded {
		return nil
	}
	return explore(b, 0, func(n int, add func(runeSet, int)) bool {
		if most == Unbounded {
			add(anyRune, min(n+1, least))
		} else if n < most {
			add(anyRune, n+1)
		}
		return n >= least
	})
}

// prefixes maps each prefix of the words to the characters that can follow it.
func (b *budget) prefixes(words []string) map[string]string {
	following := map[string]string{"": ""}
	for _, word := range words {
		for i, r := range word {
			if b.spend((i + len(following[word[:i]])) / 256); !strings.ContainsRune(following[word[:i]], r) {
				following[word[:i]] += string(r)
			}
		}
		following[word] += ""
	}
	return following
}

// except accepts every text but the words.
func (b *budget) except(words []string) automaton {
	const astray = "\xff" // a prefix of no word
	following := b.prefixes(words)
	sorted := slices.Sorted(slices.Values(words))
	return explore(b, "", func(read string, add func(runeSet, string)) bool {
		for _, r := range following[read] {
			add(runeSet{{r, r}}, read+string(r))
		}
		add(setOf(following[read]).complement(), astray)
		_, isWord := slices.BinarySearch(sorted, read)
		return !isWord
	})
}

// avoiding accepts the texts that contain none of the words. Its state is the
// longest end of the text that starts a word, as in Aho and Corasick's search.
func (b *budget) avoiding(words ...string) automaton {
	following := b.prefixes(words)
	byLast := map[byte][]string{}
	for _, word := range words {
		byLast[word[len(word)-1]] = append(byLast[word[len(word)-1]], word)
	}
	return explore(b, "", func(read string, add func(runeSet, string)) bool {
		taken := ""
		for end := read; ; {
			for _, r := range following[end] {
				if strings.ContainsRune(taken, r) {
					continue
				}
				taken += string(r)
				next := end + string(r)
				if !slices.ContainsFunc(byLast[next[len(next)-1]], func(word string) bool { return strings.HasSuffix(next, word) }) {
					add(runeSet{{r, r}}, next)
				}
			}
			if end == "" {
				break
			}
			_, size := utf8.DecodeRuneInString(end)
			end = end[size:]
		}
		add(setOf(taken).complement(), "")
		return true
	})
}

// notStarting accepts the texts that start with none of the words.
func (b *budget) notStarting(words []string) automaton {
	const astray = "\xff" // a prefix of no word
	following := b.prefixes(words)
	sorted := slices.Sorted(slices.Values(words))
	return explore(b, "", func(read string, add func(runeSet, string)) bool {
		for _, r := range following[read] {
			if _, isWord := slices.BinarySearch(sorted, read+string(r)); !isWord {
				add(runeSet{{r, r}}, read+string(r))
			}
		}
		add(setOf(following[read]).complement(), astray)
		return true
	})
}

// Prose matches any text that contains none of the words, and starts with none of notFirst.
func Prose(notFirst []string, words ...string) (e *Expr, err error) {
	defer catch(&err)
	b := &budget{}
	text := b.avoiding(words...)
	if len(notFirst) > 0 {
		text = b.intersect(b.notStarting(notFirst), text)
	}
	return text.expr(sharing(oneOf)), nil
}

// sharing makes encode give one rule for equal sets, since all but the smallest take many nodes.
func sharing(encode func(runeSet) *Expr) func(runeSet) *Expr {
	rules := map[string]*Expr{}
	return func(set runeSet) *Expr {
		var key []byte
		for _, s := range set {
			key = utf8.AppendRune(utf8.AppendRune(key, s.lo), s.hi)
		}
		if rules[string(key)] == nil {
			rules[string(key)] = Shared(encode(set))
		}
		return rules[string(key)]
	}
}
