// Package suggest guesses which word a mistyped one was meant to be.
package suggest

import "strings"

// Closest returns the candidate most like a word, or "" if none is close. A word
// of four or more letters is close to all that begin with it.
func Closest(word string, candidates []string) string {
	const longest, shortestPrefix = 64, 4
	word = bare(word)
	if len(word) > longest {
		return ""
	}
	best, least := "", min((len(word)+1)/4, 2)+1
	for _, candidate := range candidates {
		d := distance(word, bare(candidate))
		if len(word) >= shortestPrefix && strings.HasPrefix(bare(candidate), word) {
			d = min(d, 1)
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best
}

func bare(word string) string { return strings.ToLower(strings.TrimLeft(word, "-/")) }

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
