package cli

import "math"

// statistics keeps the mean and spread of a stream of samples, by Welford's method.
type statistics struct {
	count         int
	mean, squares float64
}

func (s *statistics) add(x float64) {
	s.count++
	before := x - s.mean
	s.mean += before / float64(s.count)
	s.squares += before * (x - s.mean)
}

// deviation returns the sample standard deviation, or zero for a single sample.
func (s *statistics) deviation() float64 {
	if s.count < 2 {
		return 0
	}
	return math.Sqrt(s.squares / float64(s.count-1))
}

// standardError returns the standard deviation of the mean.
func (s *statistics) standardError() float64 {
	return s.deviation() / math.Sqrt(float64(s.count))
}
