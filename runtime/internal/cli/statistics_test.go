package cli

import (
	"fmt"
	"testing"
)

func TestStatistics(t *testing.T) {
	var s statistics
	for _, x := range []float64{2, 4, 4, 4, 5, 5, 7, 9} {
		s.add(x)
	}
	// The squares about the mean of 5 sum to 32: sqrt(32/7) and sqrt(32/7/8).
	if got := fmt.Sprintf("%.6f %.6f %.6f", s.mean, s.deviation(), s.standardError()); got != "5.000000 2.138090 0.755929" {
		t.Errorf("got %s", got)
	}
}
