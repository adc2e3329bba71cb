// Package pool runs the tasks of one job after another on persistent workers.
//
// A decode step is hundreds of jobs of some microseconds each, too short for
// channels, so workers spin between jobs and park only when none comes.
package pool

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"mkbundle/internal/host"
	"mkbundle/internal/mmap"
)

// A Job is work that divides into independent tasks.
type Job interface {
	// Run does one task. No two calls with the same worker overlap.
	Run(task, worker int)
}

const (
	// eagerSpins is some tens of microseconds. A longer wait may be for a thread
	// that has no core, so from then on the waiter offers its own.
	eagerSpins = 1000
	// patience outlasts the sampling between two tokens.
	patience = 2 * time.Millisecond
)

// A Pool is a fixed set of workers. Worker 0 is the goroutine that calls Run.
type Pool struct {
	shares []share
	// unfinished counts the tasks of each groupSize shares. It does not count
	// workers, so one that is late or asleep holds nobody up.
	unfinished []counter
	nodes      int
	// job may be read only while holding a claim, which keeps it from ending.
	job   Job
	_     [128]byte
	round atomic.Uint64
	// width is how many workers take part. The others wait for bench.
	width       atomic.Int32
	parked      atomic.Int32
	closed      atomic.Bool
	wake, bench *sync.Cond
	workers     sync.WaitGroup
	fault       atomic.Pointer[mmap.Fault] // of a task of this job
	// visit, unless nil, is told of each look at a share. Tests count them.
	visit func(worker int, r round)
}

// groupSize bounds how many workers contend for one counter.
const groupSize = 8

type counter struct {
	atomic.Int64
	_ [120]byte
}

// New starts a pool of that many workers, from one to MaxWorkers. Given the processors of several NUMA
// nodes, it pins an equal run of the workers to each. So node k of n does the k-th n-th of a job's tasks.
func New(workers int, nodes [][]int) *Pool {
	// With every P spinning, other goroutines would wait 10 ms or more for one.
	if runtime.GOMAXPROCS(0) <= workers {
		runtime.GOMAXPROCS(workers + 1)
	}
	p := &Pool{
		shares: make([]share, workers), unfinished: make([]counter, (workers+groupSize-1)/groupSize), nodes: max(len(nodes), 1),
		wake: sync.NewCond(new(sync.Mutex)), bench: sync.NewCond(new(sync.Mutex)),
	}
	p.width.Store(int32(workers))
	for worker := 1; worker < workers; worker++ {
		p.workers.Go(func() {
			if nodes != nil {
				host.Pin(nodes[worker*len(nodes)/workers])
			}
			debug.SetPanicOnFault(true)
			for r := p.await(0); !p.closed.Load(); r = p.await(r) {
				if worker < r.width() {
					p.work(worker, r)
				} else {
					p.sitOut(worker)
				}
			}
		})
	}
	return p
}

// SetWidth leaves the coming jobs to that many first workers. The goroutine that runs jobs calls it.
func (p *Pool) SetWidth(workers int) {
	old := int(p.width.Load())
	if workers != old {
		p.width.Store(int32(workers))
	}
	if workers > old {
		for i := old; i < workers; i++ {
			p.shares[i].exhaust(round(p.round.Load()))
		}
		broadcast(p.bench)
	}
}

// Run does tasks 0 to n-1 of the job, and returns when all are finished. One goroutine at a time may call it.
// If a task faults, as on weights whose file was cut, Run panics with that once the others are done.
func (p *Pool) Run(job Job, n int) {
	width := int(p.width.Load())
	if n <= 1 || width == 1 || n > maxTasks {
		for task := range n {
			job.Run(task, 0)
		}
		return
	}
	p.job = job
	r := round(p.round.Load()).next(width, n)
	for first := 0; first < width; first += groupSize {
		p.unfinished[first/groupSize].Store(int64(r.start(min(first+groupSize, width)) - r.start(first)))
	}
	p.announce(r)
	p.work(0, r)
	for first := 0; first < width; first += groupSize {
		left := &p.unfinished[first/groupSize]
		for i := first; i < min(first+groupSize, width) && left.Load() > 0; i++ {
			p.drain(i, 0, r)
		}
		for spins := 0; left.Load() > 0; spins++ {
			relax(spins)
		}
	}
	if p.fault.Load() != nil {
		panic(*p.fault.Swap(nil))
	}
}

// Close stops the workers.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.announce(round(p.round.Load()).next(1, 0))
	broadcast(p.bench)
	p.workers.Wait()
}

func (p *Pool) announce(r round) {
	p.round.Store(uint64(r))
	if p.parked.Load() > 0 {
		broadcast(p.wake)
	}
}

func broadcast(c *sync.Cond) {
	c.L.Lock()
	defer c.L.Unlock()
	c.Broadcast()
}

// work does a worker's own share, and then steals from those 1, 2, 4 and so on places further round
// its node. So a worker looks at a logarithm of the shares, and each has as many to help with it.
func (p *Pool) work(worker int, r round) {
	node := worker * p.nodes / r.width()
	first, end := (node*r.width()+p.nodes-1)/p.nodes, ((node+1)*r.width()+p.nodes-1)/p.nodes
	for distance := 0; distance < end-first; distance = max(1, 2*distance) {
		p.drain(first+(worker-first+distance)%(end-first), worker, r)
	}
}

// drain has a worker do what is left of a share. After a fault, tasks are only counted.
func (p *Pool) drain(index, worker int, r round) {
	claimed := int64(0)
	for task, ok := p.claim(index, r); ok; task, ok = p.claim(index, r) {
		if claimed++; p.fault.Load() == nil {
			p.do(task, worker)
		}
	}
	if claimed > 0 {
		p.unfinished[index/groupSize].Add(-claimed)
	}
	if p.visit != nil {
		p.visit(worker, r)
	}
}

func (p *Pool) do(task, worker int) {
	defer func() {
		if fault := mmap.AsFault(recover()); fault != nil {
			kept := fault // Only this copy goes to the heap.
			p.fault.Store(&kept)
		}
	}()
	p.job.Run(task, worker)
}

// await returns a later round than the one seen.
func (p *Pool) await(seen round) round {
	var idleSince time.Time
	for spins := 0; round(p.round.Load()) == seen; spins++ {
		if spins == eagerSpins {
			idleSince = time.Now()
		} else if spins > eagerSpins && time.Since(idleSince) > patience {
			p.park(seen)
		}
		relax(spins)
	}
	return round(p.round.Load())
}

func (p *Pool) park(seen round) {
	p.wake.L.Lock()
	defer p.wake.L.Unlock()
	p.parked.Add(1)
	defer p.parked.Add(-1)
	for round(p.round.Load()) == seen {
		p.wake.Wait()
	}
}

func (p *Pool) sitOut(worker int) {
	p.bench.L.Lock()
	defer p.bench.L.Unlock()
	for worker >= int(p.width.Load()) && !p.closed.Load() {
		p.bench.Wait()
	}
}

func relax(spins int) {
	if spins < eagerSpins {
		pause()
	} else {
		yield()
	}
}
