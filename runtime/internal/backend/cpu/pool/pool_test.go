package pool

import (
	"runtime"
	"testing"
)

// tally uses plain memory, so the race detector checks the pool's ordering too.
type tally struct{ byTask, byWorker []int }

func (t *tally) Run(task, worker int) {
	t.byTask[task]++
	t.byWorker[worker]++
}

func TestEveryTaskRunsOnce(t *testing.T) {
	for _, workers := range []int{1, 2, 7} {
		p := New(workers)
		for round := range 2000 {
			job := &tally{make([]int, round%41), make([]int, workers)}
			p.Run(job, len(job.byTask))
			for task, runs := range job.byTask {
				if runs != 1 {
					t.Fatalf("%d workers: task %d of %d ran %d times", workers, task, len(job.byTask), runs)
				}
			}
		}
		p.Close()
	}
}

// meeting ends only when both of its tasks run at the same time.
type meeting chan struct{}

func (m meeting) Run(task, _ int) {
	if task == 0 {
		m <- struct{}{}
	} else {
		<-m
	}
}

func TestIdleWorkersParkAndWake(*testing.T) {
	p := New(2)
	defer p.Close()
	for range 3 {
		for p.parked.Load() == 0 {
			runtime.Gosched()
		}
		p.Run(make(meeting), 2)
	}
}
