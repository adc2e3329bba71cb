package pool

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAShortBatchWaitsOneSliceOfALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := NewTurns()
		run := func(jobs int) {
			turns.Take()
			defer turns.Give()
			for range jobs {
				turns.Offer()
				time.Sleep(time.Millisecond)
			}
		}
		go run(10_000)
		time.Sleep(time.Second)
		start := time.Now()
		run(5)
		if taken := time.Since(start); taken < slice || taken > slice+10*time.Millisecond {
			t.Errorf("five jobs took %v of the test's own clock", taken)
		}
		time.Sleep(time.Minute)
	})
}
