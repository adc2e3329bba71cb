package registry

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend/cpu"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/loader"
)

var (
	// A talker's cache takes 1 MiB at the shortest context, and 16 MiB at the trained one.
	talker   = testmodel.Bytes(testmodel.Options{Width: 64, Layers: 1, Context: 1 << 17})
	embedder = testmodel.Bytes(testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64})
)

func entry(name string, weights []byte, aliases ...string) *Entry {
	return &Entry{Config: loader.Config{Name: name}, Weights: weights, Aliases: aliases}
}

// A fixture has the talkers a, b and c, and counts their loads.
type fixture struct {
	*Registry
	t     *testing.T
	loads atomic.Int32
}

func newFixture(t *testing.T, o Options) *fixture {
	t.Helper()
	f, vet := &fixture{t: t}, o.Vet
	o.Vet = func(m *loader.Model) error {
		if f.loads.Add(1); vet != nil {
			return vet(m)
		}
		return nil
	}
	entries := []*Entry{entry("a", talker), entry("b", talker), entry("c", talker)}
	var err error
	if f.Registry, err = New(t.Context(), entries, &loader.Devices{CPU: cpu.Options{Threads: 1}}, o); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fixture) entry(name string) *Entry { return Find(f.entries, name) }

// use has a model write a token, and then goes on holding it.
func (f *fixture) use(name string) (m *loader.Model, release func()) {
	f.t.Helper()
	m, release, err := f.Acquire(f.t.Context(), f.entry(name))
	if err != nil {
		f.t.Error(err)
		return nil, func() {}
	}
	f.works(m)
	return m, release
}

func (f *fixture) works(m *loader.Model) {
	f.t.Helper()
	request := m.Defaults
	request.Prompt, request.MaxTokens = []int32{1, 2}, 1
	if _, err := m.Engine.Generate(f.t.Context(), request, nil); err != nil {
		f.t.Error(err)
	}
}

func (f *fixture) touch(names ...string) {
	f.t.Helper()
	for _, name := range names {
		_, release := f.use(name)
		release()
	}
}

func (f *fixture) loaded() (names string) {
	for _, e := range f.entries {
		if f.State(e).Model != nil {
			names += e.Name()
		}
	}
	return names
}

// await waits until exactly the named models take requests.
func (f *fixture) await(want string) {
	f.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); f.loaded() != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("%q are loaded, want %q", f.loaded(), want)
		}
	}
}

func TestAModelLoadsOnceHoweverManyAsk(t *testing.T) {
	f := newFixture(t, Options{})
	f.await("")
	var users sync.WaitGroup
	for range 20 {
		users.Go(func() { f.touch("b") })
	}
	users.Wait()
	if f.await("b"); f.loads.Load() != 1 {
		t.Errorf("%d loads", f.loads.Load())
	}
}

func TestTheLeastRecentlyUsedIdleModelLeaves(t *testing.T) {
	f := newFixture(t, Options{MaxLoaded: 2})
	f.touch("a", "b", "a", "c")
	f.await("ac")
	_, release := f.use("a")
	defer release()
	f.touch("c", "b")
	f.await("ab")
}

func TestABusyModelFinishesAndThenMakesWay(t *testing.T) {
	f := newFixture(t, Options{MaxLoaded: 1})
	a, release := f.use("a")
	var others sync.WaitGroup
	others.Go(func() { f.touch("b") })
	f.await("")
	// A stream of requests for the leaving model would starve the other, so they wait.
	others.Go(func() { f.touch("a") })
	if f.works(a); f.loads.Load() != 1 {
		t.Errorf("%d loads while the only place was taken", f.loads.Load())
	}
	release()
	others.Wait()
	if f.await("a"); f.loads.Load() != 3 {
		t.Errorf("%d loads, want a, b and a", f.loads.Load())
	}
}

func TestModelsShareOneBudget(t *testing.T) {
	f := newFixture(t, Options{})
	least := f.least[f.entries[0]]
	for budget, want := range map[int64]string{least.bytes * 5 / 4: "c", least.bytes * 7: "abc"} {
		f := newFixture(t, Options{Budget: budget})
		for _, name := range []string{"a", "b", "c"} {
			f.touch(name)
			f.mutex.Lock()
			if f.used() > budget {
				t.Errorf("the models take %d of %d bytes", f.used(), budget)
			}
			f.mutex.Unlock()
		}
		f.await(want)
		if context := f.State(f.entry("a")).Context; want == "abc" && context <= least.context {
			t.Errorf("with memory to spare, the first model has a context of only %d", context)
		}
	}
	f = newFixture(t, Options{Budget: least.bytes - 1})
	if _, _, err := f.Acquire(t.Context(), f.entry("a")); err == nil || !strings.Contains(err.Error(), "the budget for all models is") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnUnusedModelIsIdle(t *testing.T) {
	f := newFixture(t, Options{Idle: time.Millisecond})
	a, release := f.use("a")
	defer release()
	f.touch("a", "b")
	f.await("a")
	f.works(a)
	release()
	f.await("")
}

func TestADismissedModelLeavesUnlessItIsWantedAgain(t *testing.T) {
	f := newFixture(t, Options{})
	f.Dismiss(f.entry("c"))
	a, releaseA := f.use("a")
	_, releaseB := f.use("b")
	f.Dismiss(f.entry("a"))
	f.Dismiss(f.entry("b"))
	f.works(a)
	f.touch("b")
	releaseA()
	releaseB()
	if f.await("b"); f.loads.Load() != 2 {
		t.Errorf("%d loads, want a and b", f.loads.Load())
	}
}

func TestAModelThatReturnsAtOnceGetsItsContextAgain(t *testing.T) {
	f := newFixture(t, Options{})
	f = newFixture(t, Options{Budget: 7 * f.least[f.entries[0]].bytes})
	first := 0
	for range 20 {
		m, release := f.use("a")
		if first = cmp.Or(first, m.Engine.Context()); m.Engine.Context() != first {
			t.Errorf("the context is %d, and was %d", m.Engine.Context(), first)
		}
		f.Dismiss(f.entry("a"))
		release()
	}
}

func TestAFailedLoadHarmsNoOtherAndIsTriedAgain(t *testing.T) {
	var mended atomic.Bool
	f := newFixture(t, Options{Vet: func(m *loader.Model) error {
		if m.Config.Name == "b" && !mended.Load() {
			return errors.New("b is broken")
		}
		return nil
	}})
	a, release := f.use("a")
	defer release()
	if _, _, err := f.Acquire(t.Context(), f.entry("b")); err == nil || err.Error() != "b is broken" {
		t.Errorf("got %v", err)
	}
	f.works(a)
	mended.Store(true)
	f.touch("b")
	f.await("ab")
}

func TestOneWhoLeavesEndsNobodyElsesWait(t *testing.T) {
	begun, proceed := make(chan struct{}), make(chan struct{})
	f := newFixture(t, Options{Vet: func(*loader.Model) error { close(begun); <-proceed; return nil }})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-begun; cancel() }()
	if _, _, err := f.Acquire(ctx, f.entry("a")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(proceed)
	f.touch("a")
}

func TestCloseEndsThoseWhoWaitForRoom(t *testing.T) {
	f := newFixture(t, Options{MaxLoaded: 1})
	_, release := f.use("a")
	go func() {
		defer release()
		if _, _, err := f.Acquire(context.Background(), f.entry("b")); !errors.Is(err, engine.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}()
	f.await("")
	if err := f.Close(); err != nil {
		t.Error(err)
	}
}

func TestChoose(t *testing.T) {
	broken := entry("broken", talker[:100])
	marks := gguf.Metadata{}
	for i, role := range []string{"pre", "suf", "mid"} {
		marks["tokenizer.ggml.fim_"+role+"_token_id"] = uint32(testmodel.FirstByte + i)
	}
	coder := testmodel.Bytes(testmodel.Options{Width: 64, Layers: 1, Metadata: marks})
	team := []*Entry{broken, entry("vectors", embedder), entry("talk", talker, "other", "chat.gguf"), entry("Other", coder)}
	for _, c := range []struct {
		entries []*Entry
		name    string
		kind    Kind
		want    string
	}{
		{team, "", Generate, "talk"},
		{team, "", Any, "vectors"},
		{team, "other:latest", Generate, "Other"},
		{team, "chat.gguf", Generate, "talk"},
		{team, "ada", Embed, "vectors"},
		{team, "gpt", Generate, `there is no model "gpt"; choose one of talk, Other`},
		{team, "vectors", Generate, "vectors cannot generate text; choose talk or Other"},
		{team, "", Infill, "Other"},
		{team, "gpt", Infill, "Other"},
		{team, "talk", Infill, "talk cannot fill in the middle; choose Other"},
		{team, "", Rerank, "none of the models can rerank"},
		{team, "broken", Embed, broken.Card().Err.Error()},
		{team[2:3], "ada", Embed, "talk"},
	} {
		var got string
		if e, err := Choose(c.entries, c.name, c.kind); err != nil {
			got = err.Error()
		} else {
			got = e.Name()
		}
		if got != c.want {
			t.Errorf("%q for %q: got %q, want %q", c.name, c.kind, got, c.want)
		}
	}
}

func TestChoosingReadsNoLaterHeader(t *testing.T) {
	entries := []*Entry{entry("vectors", embedder), entry("talk", talker), entry("other", talker)}
	if _, err := Choose(entries, "", Generate); err != nil || entries[2].card != nil {
		t.Errorf("got %v, and the card %v", err, entries[2].card)
	}
}
