package engine

import "slices"

// MaxDraft is the most guesses at one reply that a batch checks.
const MaxDraft = 15

// chooseDrafts adds rows that check guesses, the likeliest first, for as long as
// each raises the tokens that the whole batch is expected to yield in a second.
// A batch with prompt rows is busy enough, and gets none.
func (s *scheduler) chooseDrafts() error {
	for _, q := range s.order {
		if !q.replying() || q.rows > 1 {
			return nil
		}
	}
	spent, err := s.askDrafter()
	f, snapshots := s.forecast(spent), s.limits.Snapshots
	for range s.spareOutputs() {
		q := s.likeliestGuess()
		if q == nil {
			break
		}
		chance, rows := q.guesses[q.draft].Chance, 1.0
		snapshot := snapshots > 0 && q.snapshots == q.draft
		if s.pool.Recurrent() && !snapshot {
			rows += q.replayRisk()
		}
		if !f.pays(chance, rows, 0) || !q.cache.Reserve(len(q.tokens)+q.draft+1) {
			break
		}
		if snapshot {
			q.snapshots, snapshots = q.snapshots+1, snapshots-1
		}
		q.draft++
		f.add(chance, rows)
	}
	return err
}

func (s *scheduler) spareOutputs() int { return min(s.limits.Rows, s.limits.Outputs) - len(s.order) }

// A forecast is what a step is expected to yield and to take.
type forecast struct {
	pace         *pace
	tokens, rows float64
	// drafting is the drafter's time, in the units of pace.cost.
	drafting float64
}

func (s *scheduler) forecast(drafting float64) forecast {
	return forecast{&s.pace, float64(len(s.order)), float64(len(s.order)), drafting}
}

// pays reports whether so much more of each would raise the tokens in a second.
func (f *forecast) pays(tokens, rows, drafting float64) bool {
	return (f.tokens+tokens)/(f.pace.cost(f.rows+rows)+f.drafting+drafting) > f.tokens/(f.pace.cost(f.rows)+f.drafting)
}

func (f *forecast) add(tokens, rows float64) { f.tokens, f.rows = f.tokens+tokens, f.rows+rows }

// askDrafter has the drafter guess, a token at a time and for as long as that is expected to pay,
// for the sequences whose prompt lookup promises less. It returns the time spent, as a forecast counts it.
func (s *scheduler) askDrafter() (spent float64, err error) {
	d := s.drafter
	if d == nil || len(s.batch.Copies) > 0 { // The drafter's cache gets its copies after the batch.
		return 0, nil
	}
	f, room := s.forecast(0), s.spareOutputs()
	asked := append(d.asked[:0], s.order...)
	d.asked = asked
	defer clear(d.asked)
	for step := 0; ; step++ {
		asked = slices.DeleteFunc(asked, func(q *sequence) bool {
			return step == 0 && !d.ready(q) || !q.wantsDraft(step) || !q.cache.Reserve(len(q.tokens)+step+1)
		})
		hoped, pass := 0.0, d.passFor(asked)
		for _, q := range asked {
			hoped += q.reached(step) * q.record.acceptance.value
		}
		if len(asked) == 0 || len(asked) > room || !f.pays(hoped, float64(len(asked)), d.costs[pass]) {
			d.rest(step)
			return f.drafting, nil
		}
		if err := d.guess(asked, step, pass, s.pace.oneRow); err != nil {
			return 0, err
		}
		f.drafting, room = f.drafting+d.costs[pass], room-len(asked)
		asked = slices.DeleteFunc(asked, func(q *sequence) bool {
			chance := q.guesses[step].Chance
			if !f.pays(chance, 1, 0) {
				return true
			}
			f.add(chance, 1)
			return false
		})
	}
}

// wantsDraft reports whether the drafter could add a guess after that many of its own.
func (q *sequence) wantsDraft(step int) bool {
	lookupIsBetter := step == 0 && len(q.guesses) > 0 && q.guesses[0].Chance >= q.record.acceptance.value
	return step < q.mostGuesses && step+1 < q.cache.MaxRows() && q.outputs() > 0 && !lookupIsBetter
}

// reached returns the chance that so many first guesses are all right.
func (q *sequence) reached(guesses int) float64 {
	if guesses == 0 {
		return 1
	}
	return q.guesses[guesses-1].Chance
}

// likeliestGuess returns the sequence with the best guess that is not yet drafted, or nil.
func (s *scheduler) likeliestGuess() (best *sequence) {
	for _, q := range s.order {
		open := q.draft < len(q.guesses) && q.draft+1 < q.cache.MaxRows() && q.outputs() > 0
		if open && (best == nil || q.guesses[q.draft].Chance > best.guesses[best.draft].Chance) {
			best = q
		}
	}
	return best
}

// replayRisk returns the rows that the next guess is expected to cost a recurrent model
// later: if it is the first wrong one, those since the last snapshot are computed again.
func (q *sequence) replayRisk() float64 {
	return (q.reached(q.draft) - q.guesses[q.draft].Chance) * float64(q.draft+1-q.snapshots)
}
