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

// A share is one worker's range of unclaimed tasks: the next in the low half,
// the end in the high half. Working through a range of its own keeps a worker's
// reads of memory sequential; stealing from the others' evens out the finish.
type share struct {
	atomic.Uint64
	_ [120]byte // keeps shares on separate cache lines
}

func (s *share) claim() (task int, ok bool) {
	for {
		old := s.Load()
		if uint32(old) >= uint32(old>>32) {
			return 0, false
		}
		if s.CompareAndSwap(old, old+1) {
			return int(uint32(old)), true
		}
	}
}

// A Pool is a fixed set of workers. Worker 0 is the goroutine that calls Run.
type Pool struct {
	shares []share
	// job may be read only while holding a claim, which keeps it from ending.
	job Job
	_   [128]byte
	// unfinished counts tasks, not workers, so a worker that is late or asleep holds nobody up.
	unfinished atomic.Int64
	_          [120]byte
	round      atomic.Uint64
	parked     atomic.Int32
	closed     atomic.Bool
	wake       *sync.Cond
	workers    sync.WaitGroup
	fault      atomic.Pointer[mmap.Fault] // of a task of this job
}

// New starts a pool of that many workers, at least one.
func New(workers int) *Pool {
	// With every P spinning, other goroutines would wait 10 ms or more for one.
	if runtime.GOMAXPROCS(0) <= workers {
		runtime.GOMAXPROCS(workers + 1)
	}
	p := &Pool{shares: make([]share, workers), wake: sync.NewCond(new(sync.Mutex))}
	for worker := 1; worker < workers; worker++ {
		p.workers.Go(func() {
			debug.SetPanicOnFault(true)
			for seen := p.await(0); !p.closed.Load(); seen = p.await(seen) {
				p.work(worker)
			}
		})
	}
	return p
}

// Run does tasks 0 to n-1 of the job, and returns when all are finished. One goroutine at a time may call it.
// If a task faults, as on weights whose file was cut, Run panics with that once the others are done.
func (p *Pool) Run(job Job, n int) {
	if n <= 1 || len(p.shares) == 1 {
		for task := range n {
			job.Run(task, 0)
		}
		return
	}
	p.job = job
	p.unfinished.Store(int64(n))
	for i := range p.shares {
		next, end := n*i/len(p.shares), n*(i+1)/len(p.shares)
		p.shares[i].Store(uint64(end)<<32 | uint64(next))
	}
	p.announce()
	p.work(0)
	for spins := 0; p.unfinished.Load() > 0; spins++ {
		relax(spins)
	}
	if p.fault.Load() != nil {
		panic(*p.fault.Swap(nil))
	}
}

// Close stops the workers.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.announce()
	p.workers.Wait()
}

func (p *Pool) announce() {
	p.round.Add(1)
	if p.parked.Load() > 0 {
		p.wake.L.Lock()
		p.wake.Broadcast()
		p.wake.L.Unlock()
	}
}

func (p *Pool) work(worker int) {
	finished := int64(0)
	defer func() {
		if fault := mmap.AsFault(recover()); fault != nil {
			p.giveUp(fault, finished+1)
		}
	}()
	for i := range p.shares {
		s := &p.shares[(worker+i)%len(p.shares)]
		for task, ok := s.claim(); ok; task, ok = s.claim() {
			p.job.Run(task, worker)
			finished++
		}
	}
	if finished > 0 {
		p.unfinished.Add(-finished)
	}
}

// giveUp counts a worker's tasks as finished, and with them all that nobody has claimed.
func (p *Pool) giveUp(fault mmap.Fault, finished int64) {
	p.fault.Store(&fault)
	for i := range p.shares {
		for _, ok := p.shares[i].claim(); ok; _, ok = p.shares[i].claim() {
			finished++
		}
	}
	p.unfinished.Add(-finished)
}

// await returns the number of a later round than the one seen.
func (p *Pool) await(seen uint64) uint64 {
	var idleSince time.Time
	for spins := 0; p.round.Load() == seen; spins++ {
		if spins == eagerSpins {
			idleSince = time.Now()
		} else if spins > eagerSpins && time.Since(idleSince) > patience {
			p.park(seen)
		}
		relax(spins)
	}
	return p.round.Load()
}

func (p *Pool) park(seen uint64) {
	p.wake.L.Lock()
	defer p.wake.L.Unlock()
	p.parked.Add(1)
	defer p.parked.Add(-1)
	for p.round.Load() == seen {
		p.wake.Wait()
	}
}

func relax(spins int) {
	if spins < eagerSpins {
		pause()
	} else {
		yield()
	}
}
