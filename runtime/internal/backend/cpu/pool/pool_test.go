package pool

import (
	"runtime"
	"sync"
	"testing"
)

// tally uses plain memory, so the race detector checks the pool's ordering too.
type tally struct{ byTask, byWorker []int }

func (t *tally) Run(task, worker int) {
	t.byTask[task]++
	t.byWorker[worker]++
}

func TestEveryTaskRunsOnce(t *testing.T) {
	for workers, nodes := range map[int][][]int{1: nil, 2: nil, 7: nil, 19: {{0}, {0}, {0}}} {
		p := New(workers, nodes)
		for round := range 2000 {
			p.SetWidth(workers - round/50*3%workers)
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
	p := New(2, nil)
	defer p.Close()
	for range 3 {
		for p.parked.Load() == 0 {
			runtime.Gosched()
		}
		p.Run(make(meeting), 2)
	}
}

// A gathering holds each worker in its first task until all have one, so that every worker takes part.
type gathering struct {
	arrived sync.WaitGroup
	first   []int
}

func (g *gathering) Run(task, worker int) {
	if g.first[worker] < 0 {
		g.first[worker] = task
		g.arrived.Done()
		g.arrived.Wait()
	}
}

func TestAStageOfManyWorkersLooksAtFewShares(t *testing.T) {
	const workers, tasks = 64, 640
	for _, c := range []struct {
		nodes [][]int
		looks int
	}{{nil, 7}, {[][]int{{0}, {0}}, 6}} {
		p, job, looks := New(workers, c.nodes), &gathering{first: make([]int, workers)}, make([]int, workers)
		p.visit = func(worker int, _ round) { looks[worker]++ }
		for worker := range job.first {
			job.first[worker] = -1
		}
		job.arrived.Add(workers)
		p.Run(job, tasks)
		p.Close()
		for worker := 1; worker < workers; worker++ {
			if looks[worker] != c.looks || job.first[worker] != worker*tasks/workers {
				t.Errorf("worker %d began with task %d, and looked at %d shares, want %d", worker, job.first[worker], looks[worker], c.looks)
			}
		}
	}
}
