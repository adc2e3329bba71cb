package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// A look is one request that only reads.
type look struct {
	seconds float64 // from the request to its answer
	tokens  int     // in the prompt
	ratio   float64 // of the last server's time in the same round to this one's
}

// takeTurns sends each server a new request in every round, after one that is not counted.
func takeTurns(s settings, servers []*server, output io.Writer, title string, newRequest func() (func(*server) (look, error), error)) error {
	looks := make([][]look, len(servers))
	for number := range 1 + s.rounds {
		send, err := newRequest()
		if err != nil {
			return err
		}
		for i, server := range servers {
			l, err := send(server)
			if err != nil {
				return fmt.Errorf("%s: %w", server.url, err)
			}
			looks[i] = append(looks[i], l)
		}
		for _, l := range looks {
			l[number].ratio = looks[len(looks)-1][number].seconds / l[number].seconds
		}
	}
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, median of %d rounds\n", title, s.rounds)
	fmt.Fprintln(table, "server\tprompt tokens\ttime\tvs last\t(range)")
	for i, server := range servers {
		counted, ratio := looks[i][1:], func(l look) float64 { return l.ratio }
		ratios := sorted(counted, ratio)
		fmt.Fprintf(table, "%s\t%d\t%.3f s\t%.2fx\t(%.2f-%.2f)\n", server.url, counted[0].tokens,
			median(counted, func(l look) float64 { return l.seconds }), median(counted, ratio), ratios[0], ratios[len(ratios)-1])
	}
	return table.Flush()
}
