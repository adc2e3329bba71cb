package pool

import "sync/atomic"

// A round announces a job in one word: its serial number, how many workers share it, and how many tasks it has.
type round uint64

const (
	taskBits, widthBits = 22, 11
	maxTasks            = 1<<taskBits - 1
	// MaxWorkers is the limit on a pool's size.
	MaxWorkers = 1 << (widthBits - 1)
)

func (r round) tasks() int { return int(r & maxTasks) }
func (r round) width() int { return int(r >> taskBits & (1<<widthBits - 1)) }

func (r round) next(width, tasks int) round {
	const serial = taskBits + widthBits
	return (r>>serial+1)<<serial | round(width)<<taskBits | round(tasks)
}

// start returns the first task of a share.
func (r round) start(share int) int { return r.tasks() * share / r.width() }

// A share is one worker's range of tasks. Working through a range of its own keeps a
// worker's reads of memory sequential; stealing from the others' evens out the finish.
//
// It holds the round that last used it, with the tasks claimed in the place of that round's
// total. One that holds an earlier round is untouched, so a job starts without writing to any.
type share struct {
	atomic.Uint64
	_ [120]byte // keeps shares on separate cache lines
}

// exhaust leaves nothing of a round to claim. A share that sat out needs that, before the serial numbers come round again.
func (s *share) exhaust(r round) { s.Store(uint64(r | maxTasks)) }

// claim takes the next task of a share, unless it has none, or the round is over.
func (p *Pool) claim(index int, r round) (task int, ok bool) {
	s, first, end := &p.shares[index], r.start(index), r.start(index+1)
	for first < end {
		old := round(s.Load())
		now := old
		if old&^maxTasks != r&^maxTasks {
			// While the share stays as it was read, a round that is still on cannot end.
			if round(p.round.Load()) != r {
				break
			}
			now = r &^ maxTasks
		}
		if first+now.tasks() >= end {
			break
		}
		if s.CompareAndSwap(uint64(old), uint64(now+1)) {
			return first + now.tasks(), true
		}
	}
	return 0, false
}
