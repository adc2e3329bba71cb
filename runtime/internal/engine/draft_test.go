package engine

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"mkbundle/runtime/internal/backend"
)

// speedup returns how much faster speculation makes a reply on synctest's clock,
// where each further row of a batch adds slope to the time of one.
func speedup(t *testing.T, f *fakeRunner, slope float64, r Request) (ratio float64) {
	synctest.Test(t, func(t *testing.T) {
		f.before = func(b *backend.Batch) error {
			time.Sleep(time.Duration((1 + slope*float64(len(b.Tokens)-1)) * float64(time.Millisecond)))
			return nil
		}
		e := f.start(t, Options{Speculate: true})
		fast := generate(t, e, r)
		stats := e.Stats()
		r.NoDraft = true
		slow := generate(t, e, r)
		if !slices.Equal(fast.Tokens, slow.Tokens) || slow.Timings.Drafted != 0 {
			t.Errorf("got %+v with drafts, and %+v without", fast, slow)
		}
		if got := fast.Timings; int64(got.Drafted) != stats.DraftedTokens || int64(got.Accepted) != stats.AcceptedTokens {
			t.Errorf("the reply's %+v disagree with the engine's %+v", got, stats)
		}
		ratio = slow.Timings.GenerateTime.Seconds() / fast.Timings.GenerateTime.Seconds()
	})
	return ratio
}

func TestSpeculationPaysOrBacksOff(t *testing.T) {
	// edit copies the prompt but for one token in 30, and babble repeats four tokens at random.
	edit := func(position int, logits []float32) {
		if position%30 != 0 {
			logits[(position+1)%period*7] += 20
		}
	}
	babble := func(_ int, logits []float32) {
		for i := range 4 {
			logits[7*i] = 20
		}
	}
	for _, c := range []struct {
		name, layout string
		adjust       func(int, []float32)
		slope, least float64
	}{
		{"an edit on a CPU", "full", edit, 0.33, 1.5},
		{"an edit on a CPU", "sliding", edit, 0.33, 1.5},
		{"an edit on a CPU", "recurrent", edit, 0.33, 1.3},
		{"an edit on a GPU", "full", edit, 0.02, 4},
		{"an edit where rows are dear", "full", edit, 1, 0.97},
		{"babble on a CPU", "full", babble, 0.33, 0.97},
		{"babble on a CPU", "recurrent", babble, 0.33, 0.97},
	} {
		f := &fakeRunner{limits: layouts[c.layout], adjust: c.adjust}
		got := speedup(t, f, c.slope, seeded(prompt(0, 72), 500, 1))
		if t.Logf("%s, %s: %.2f", c.name, c.layout, got); !(got >= c.least) {
			t.Errorf("%s, %s: %.2f times as fast, want %.2f", c.name, c.layout, got, c.least)
		}
	}
}

func TestADraftStopsWhereTheReplyDoes(t *testing.T) {
	const text = "one two three four five six seven eight nine ten"
	for name, limits := range layouts {
		for _, c := range []struct {
			stop         string
			max, context int
			want         string
		}{
			{"", -1, 0, text[:40]},
			{"ven", -1, 0, "one two three four five six se"},
			{"", 33, 0, text[:33]},
			{"", -1, len(text) + 35, text[:35]},
		} {
			f := &fakeRunner{limits: limits}
			f.say(len(text), text[:40])
			r := greedy([]int32(text), c.max)
			r.Stop = []string{c.stop}
			got := generate(t, f.start(t, Options{Speculate: true, Context: c.context}), r)
			if got.Text != c.want || got.Timings.Accepted == 0 {
				t.Errorf("%s: got %+v, want %q with some drafts", name, got, c.want)
			}
		}
	}
}

func TestTheSlopeIsMeasuredDespiteOutliers(t *testing.T) {
	p := newPace()
	for i := range 30 {
		rows := 2 + i%3*4
		elapsed := time.Duration(100+10*(rows-1)) * time.Millisecond
		if i%10 == 0 {
			elapsed *= 5
		}
		p.observe(&backend.Batch{Tokens: make([]int32, rows), Spans: []backend.Span{{Rows: rows, Outputs: rows}}}, elapsed)
	}
	if !(p.slope > 0.099 && p.slope < 0.101) {
		t.Errorf("got a slope of %v, want 0.1", p.slope)
	}
}
