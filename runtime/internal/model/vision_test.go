package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/backend/ref"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/plan"
	"mkbundle/runtime/internal/tokenizer"
	"mkbundle/runtime/internal/vision"
)

// A sight is a golden whose prompt has pictures. testdata/vision_goldens.py writes them.
type sight struct {
	golden
	Projector  golden
	MaxTokens  int
	Vocabulary words
	// Template is what a chat template writes for a picture.
	Template string
	// Texts lie around the pictures, whose Sizes are a width and a height.
	Texts []string
	Sizes [][2]int
	// Shapes are other sizes, each with the tokens that it takes.
	Shapes [][3]int
}

func readSight(name string) *sight {
	s := new(sight)
	return must(s, json.Unmarshal(must(os.ReadFile(filepath.Join("testdata", "vision", name+".json"))), s))
}

func eachSight(t *testing.T, test func(*testing.T, *sight)) {
	for _, path := range must(filepath.Glob("testdata/vision/*.json")) {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		t.Run(name, func(t *testing.T) { test(t, readSight(name)) })
	}
}

// words is a vocabulary of markers and single letters. One that it lacks is two tokens, unless it names a tile.
type words []string

var wordPattern = regexp.MustCompile(`<[^>]+>|\[[^]]+]|\n\n|.|\n`)

func (v words) Encode(text string, _ tokenizer.Options) (tokens []int32) {
	for _, word := range wordPattern.FindAllString(text, -1) {
		tokens = append(tokens, int32(max(0, slices.Index(v, word))))
		if !slices.Contains(v, word) && !strings.HasPrefix(word, "<row_") {
			tokens = append(tokens, 0)
		}
	}
	return tokens
}

// patterned is the twin of picture in vision_goldens.py.
func patterned(width, height int) *picture.Picture {
	m := picture.NewRGB(width, height, [3]byte{})
	for i := range m.Pix {
		y, x, channel := i/3/width, i/3%width, i%3
		m.Pix[i] = byte((x/3)*(x/3)*37 + (y/2)*(y/2)*59 + x*y*(channel+1) + channel*90 + width)
	}
	return picture.FromRGB(m)
}

func (s *sight) load(maxTokens int) (*model.Model, *model.Projector) {
	p := must(model.LoadProjector(s.Projector.file(), model.ProjectorOptions{MaxTokens: maxTokens}))
	return must(model.Load(s.file(), model.Options{Context: s.Context, Projector: p})), p
}

func (s *sight) encoder(m *model.Model, p *model.Projector, device backend.Device) *vision.Encoder {
	return must(vision.New(vision.Options{
		Projector: p, Vocabulary: s.Vocabulary, Whole: m.WholePictures,
		Load: func(ctx context.Context, program *op.Program, o plan.Options) (*plan.Runner, error) {
			return plan.Load(ctx, program, device, nil, o)
		},
	}))
}

// A visit reaches the sight's positions in a prompt that holds them all.
type visit func(*testing.T, *sight, *engine.Engine, engine.Request) [][]float32

func (s *sight) answer(t *testing.T, m *model.Model, p *model.Projector, device backend.Device, reach visit) [][]float32 {
	t.Helper()
	encoder := s.encoder(m, p, device)
	defer encoder.Close()
	shape := plan.Options{Context: s.Context, Rows: batchRows}
	if m.WholePictures {
		shape.Rows = max(shape.Rows, p.ViewRows())
	}
	runner := must(plan.Load(t.Context(), m.Program, device, nil, shape))
	defer runner.Close()
	e := must(engine.New(runner, wordless(m.Vocab), engine.Options{Logits: m.Width, Fed: m.Fed}))
	defer e.Close()

	r, text := engine.Request{MaxTokens: 1}, s.Texts[0]
	for i, size := range s.Sizes {
		r.Prompt = append(r.Prompt, s.Vocabulary.Encode(text+encoder.Padding(), tokenizer.Options{})...)
		encoder.Append(&r, patterned(size[0], size[1]))
		text = encoder.Padding() + s.Texts[i+1]
	}
	r.Prompt = append(r.Prompt, s.Vocabulary.Encode(text, tokenizer.Options{})...)
	// Gemma's rows hold the padding token, where transformers swaps that in later.
	if !slices.EqualFunc(r.Prompt, s.Tokens, func(got, want int32) bool { return got == want || got == 0 && int(want) == m.Vocab-1 }) {
		t.Fatalf("the prompt is %v, want %v", r.Prompt, s.Tokens)
	}
	return reach(t, s, e, r)
}

// upTo cuts a request after a position.
func upTo(r engine.Request, position int) engine.Request {
	r.Prompt = r.Prompt[:position+1]
	r.Pieces = slices.DeleteFunc(slices.Clone(r.Pieces), func(p engine.Piece) bool { return p.Start > position })
	return r
}

func coldVisit(t *testing.T, s *sight, e *engine.Engine, r engine.Request) (rows [][]float32) {
	r.NoCache = true
	for _, p := range s.Positions {
		got, _ := logProbabilities(t, e, upTo(r, p))
		rows = append(rows, got[0])
	}
	return rows
}

func cachedVisit(t *testing.T, s *sight, e *engine.Engine, r engine.Request) (rows [][]float32) {
	for i, p := range s.Positions {
		got, timings := logProbabilities(t, e, upTo(r, p))
		if rows = append(rows, got[0]); i > 0 && timings.Cached <= s.Positions[i-1] {
			t.Errorf("position %d reused only %d tokens", p, timings.Cached)
		}
	}
	return rows
}

// generatedVisit dictates the text after each picture.
func generatedVisit(t *testing.T, s *sight, e *engine.Engine, r engine.Request) (rows [][]float32) {
	for positions := range slices.Chunk(s.Positions, len(s.Positions)/len(s.Sizes)) {
		first, last := positions[0], positions[len(positions)-1]
		text := dictation(append(slices.Clone(s.Tokens[first+1:last+1]), 0))
		request := upTo(r, first)
		request.MaxTokens, request.Constraint = len(text), &text
		all, _ := logProbabilities(t, e, request)
		for _, p := range positions {
			rows = append(rows, all[p-first])
		}
	}
	return rows
}

func TestProjectorsMatchTransformers(t *testing.T) {
	device := newCPU(t)
	eachSight(t, func(t *testing.T, s *sight) {
		m, p := s.load(s.MaxTokens)
		if p.Placeholder != s.Template {
			t.Errorf("the placeholder is %q, want %q", p.Placeholder, s.Template)
		}
		s.check(t, "cold", s.answer(t, m, p, device, coldVisit))
		s.check(t, "from the prefix cache", s.answer(t, m, p, device, cachedVisit))
		s.check(t, "token by token", s.answer(t, m, p, device, generatedVisit))
		if p.Tower.Rows <= 100 {
			s.check(t, "on ref", s.answer(t, m, p, ref.New(), cachedVisit))
		}
	})
}

func TestPicturesTakeAsManyTokensAsInTransformers(t *testing.T) {
	eachSight(t, func(t *testing.T, s *sight) {
		m, p := s.load(s.MaxTokens)
		encoder := s.encoder(m, p, nil)
		padding := 2 * len(s.Vocabulary.Encode(p.Padding, tokenizer.Options{}))
		for _, shape := range s.Shapes {
			if got := padding + encoder.Tokens(&picture.Picture{Width: shape[0], Height: shape[1]}); got != shape[2] {
				t.Errorf("%d by %d pixels take %d tokens, want %d", shape[0], shape[1], got, shape[2])
			}
		}
	})
}

func TestEveryShapeKeepsToTheLimits(t *testing.T) {
	eachSight(t, func(t *testing.T, s *sight) {
		for _, limit := range []int{1, 20, 33} {
			_, p := s.load(limit)
			for _, size := range [][2]int{{1, 1}, {1, picture.MaxSide}, {picture.MaxSide, 3}, {29, 31}, {300, 101}} {
				layout, rows := p.Lay(size[0], size[1]), 0
				for _, part := range layout.Parts {
					rows += part.Rows
				}
				if rows < 1 || rows > max(limit, p.ViewRows()) {
					t.Errorf("with a limit of %d, %v takes %d rows", limit, size, rows)
				}
				if p.Kind == "mlp" && max(size[0], size[1]) == picture.MaxSide {
					continue // Its square would be slow to resize.
				}
				fed := must(p.Encode(layout, layout.Views(picture.NewRGB(size[0], size[1], [3]byte{})), blankPass(t)))
				if len(fed)%rows != 0 || len(fed)/rows%64 != 1 {
					t.Errorf("with a limit of %d, %v has %d values for %d rows", limit, size, len(fed), rows)
				}
			}
		}
	})
}

func blankPass(t *testing.T) model.RunFunc {
	return func(pass model.Pass, _ []op.Position, in [][]float32) (out [][]float32, _ error) {
		rows := len(in[0]) / pass.Program.Inputs[0].Width
		if rows > pass.Rows {
			t.Errorf("a pass of at most %d rows got %d", pass.Rows, rows)
		}
		for _, v := range pass.Program.Outputs {
			out = append(out, make([]float32, rows*v.Width))
		}
		return out, nil
	}
}

var towerPrefix = regexp.MustCompile(`v\.blk\.\d+\.`)

// sightTraits are those of the projector, and those that it gives the language model.
func sightTraits(m *model.Model, p *model.Projector) map[string][]func() {
	traits := map[string][]func(){}
	add := func(has bool, name string, remove func()) {
		if has {
			traits[name] = append(traits[name], remove)
		}
	}
	for _, pass := range p.Passes() {
		for name, steps := range traitsOf(pass.Program) {
			name = towerPrefix.ReplaceAllString(name, "")
			if name != "the positions of v.std_bias" { // It has one row.
				traits[name] = append(traits[name], steps...)
			}
		}
		for _, o := range pass.Program.Ops {
			switch f := o.Func.(type) {
			case *op.Rope:
				add(true, "the tower's axes", func() { f.Axes = slices.Repeat(f.Axes[:1], len(f.Axes)) })
			case *op.Clamp:
				add(true, "the clamp of "+o.Name[len("v.blk.0."):], func() { f.Low, f.High = -1e9, 1e9 })
			case *op.Embed:
				add(f.By > op.ByPosition, "the table of each axis", func() { f.By = op.ByPosition })
			}
		}
	}
	for _, o := range m.Program.Ops {
		switch f := o.Func.(type) {
		case *op.Rope:
			add(f.Axes != nil, "M-RoPE", func() { f.Axes = nil })
		case *op.Attention:
			add(f.Bidirectional, "the decoder's view ahead", func() { f.Bidirectional = false })
			add(m.WholePictures && !f.Bidirectional, "the order in full layers", func() { f.Bidirectional = true })
		case *op.Slice:
			add(strings.HasSuffix(o.Name, ".pictures"), "the deepstack of "+o.Name, func() { f.Start = 1 })
		}
	}
	return traits
}

func TestSightsNoticeEveryTrait(t *testing.T) {
	eachSight(t, func(t *testing.T, s *sight) {
		t.Parallel()
		device := newCPU(t)
		for _, name := range slices.Sorted(maps.Keys(sightTraits(s.load(s.MaxTokens)))) {
			m, p := s.load(s.MaxTokens)
			for _, remove := range sightTraits(m, p)[name] {
				remove()
			}
			if distance := s.distance(s.answer(t, m, p, device, cachedVisit), "transformers"); distance <= tolerance {
				t.Errorf("without %s, the results move by only %.3f", name, distance)
			}
		}
	})
}

func TestAProjectorForAnotherModelIsRefused(t *testing.T) {
	for _, c := range []struct {
		model, projector, want string
		change                 func(*gguf.File)
	}{
		{"gemma3", "idefics3", "idefics3 projector, which serves llama models, and this one is gemma3", nil},
		{"qwen35", "qwen3vl", "it has 2 deepstack layers, and the model takes 0", nil},
		{"llava", "llava", "its rows have 64 values, and the model's have 128", setKey("embedding_length", 128)},
	} {
		p, f := must(model.LoadProjector(readSight(c.projector).Projector.file(), model.ProjectorOptions{})), readSight(c.model).file()
		if c.change != nil {
			c.change(f)
		}
		_, err := model.Load(f, model.Options{Projector: p})
		if _, mismatched := errors.AsType[*model.MismatchError](err); !mismatched || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %s: got %v, want a mismatch with %q", c.model, c.projector, err, c.want)
		}
	}
	_, p := readSight("idefics3").load(0)
	if err := vision.Match(p, readSight("llava").Vocabulary); err == nil || !strings.Contains(err.Error(), "<fake_token_around_image>") {
		t.Errorf("got %v, want the missing token named", err)
	}
}

// Whatever a key or a tensor is changed to, loading must end in an error or in a projector that can lay out a picture.
func TestDamagedProjectorsAreRefusedOrWork(t *testing.T) {
	eachSight(t, func(t *testing.T, s *sight) {
		whole := s.Projector.file()
		for i, tensor := range whole.Tensors {
			f := &gguf.File{Metadata: whole.Metadata, Tensors: slices.Delete(slices.Clone(whole.Tensors), i, i+1)}
			if _, err := model.LoadProjector(f, model.ProjectorOptions{}); err == nil && !strings.HasSuffix(tensor.Name, ".bias") && !strings.Contains(tensor.Name, ".a.") {
				t.Errorf("it loads without %s", tensor.Name)
			}
		}
		for key := range whole.Metadata {
			for _, value := range []any{uint32(0), uint32(1), uint32(3), uint32(1 << 30), "text", []int32{-8}} {
				f := &gguf.File{Metadata: maps.Clone(whole.Metadata), Tensors: whole.Tensors}
				f.Metadata[key] = value
				if p, err := model.LoadProjector(f, model.ProjectorOptions{MaxTokens: 9}); err == nil {
					layout := p.Lay(5, 3)
					must(p.Encode(layout, layout.Views(picture.NewRGB(5, 3, [3]byte{})), blankPass(t)))
				}
			}
		}
	})
}
