package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// projectors lists every kind of projector by its GGUF name.
var projectors = map[string]func(*encoder){
	"gemma3":         gemma3Vision,
	"gemma4uv":       gemma4UnifiedVision,
	"gemma4v":        gemma4Vision,
	"idefics3":       idefics3,
	"mlp":            llava,
	"pixtral":        pixtral,
	"qwen3vl_merger": qwen3Vision,
}

// The limits on what a projector's file may ask for.
const (
	maxPatches = 1 << 14 // in one view
	maxSide    = 4096    // in pixels
)

// A Projector is an image encoder, which turns a picture into rows for a language
// model. Its programs point into the file's data, which must stay mapped.
type Projector struct {
	Kind string
	Prompting
	// Tower has a row for each patch of a view. Head, unless nil, goes on with a row for each block of patches.
	Tower, Head Pass
	// Lay plans a picture of that size.
	Lay func(width, height int) Layout

	decoders []string // the architectures that it may serve
	rowWidth int      // of their rows
	// deepstack counts its outputs after the first, which join the decoder's first layers.
	deepstack int
	patching
}

// Prompting is how a family writes a picture in a prompt.
type Prompting struct {
	// Placeholder is what a chat template writes for a picture, and Padding the text that goes on each side.
	Placeholder, Padding string
	// Filler is the token in the place of each row, and Markers the tokens that the vocabulary must have.
	Filler  string
	Markers []string
}

// A Pass is a program, which sees all of a view in one whole span of at most Rows.
type Pass struct {
	Program *op.Program
	Rows    int
}

// A Layout is the plan for one picture.
type Layout struct {
	Parts []Part
	// Views cuts and resizes the picture into what the tower sees.
	Views func(*picture.RGB) []*picture.RGB
	// order, unless nil, picks the parts' rows from those of all views, or picks newline by -1.
	order []int
}

// A Part is text, with its control tokens spelled out, and then some of the picture's rows.
type Part struct {
	Text string
	Rows int
	// Columns is set where M-RoPE lays the rows in a grid.
	Columns int
}

// ProjectorOptions are the user's choices that change a projector.
type ProjectorOptions struct {
	// MaxTokens shrinks a picture that would take more rows, as far as the family allows. Zero is the family's default.
	MaxTokens int
}

// LoadProjector builds the programs of an mmproj file. It fails as Load does.
func LoadProjector(f *gguf.File, o ProjectorOptions) (*Projector, error) {
	kind, err := projectorKind(f.Metadata)
	if err != nil {
		return nil, err
	}
	e := newEncoder(f, kind, o)
	if e.err == nil {
		projectors[kind](e)
	}
	return e.finish()
}

func projectorKind(m gguf.Metadata) (string, error) {
	if name, _ := m.String("general.architecture"); name != "clip" {
		return "", fmt.Errorf("it is not a projector: its architecture is %.40q, and a projector's is \"clip\"", name)
	}
	if sees, stated := m.Bool("clip.has_vision_encoder"); stated && !sees || !m.Has("clip.vision.patch_size") {
		return "", errors.New("the projector has no image encoder")
	}
	general, _ := m.String("clip.projector_type")
	specific, _ := m.String("clip.vision.projector_type")
	kind := cmp.Or(specific, general, "mlp") // LLaVA's first files name none.
	if projectors[kind] == nil {
		return "", fmt.Errorf("the projector type %.40q is not supported; these are: %s", kind, strings.Join(slices.Sorted(maps.Keys(projectors)), ", "))
	}
	return kind, nil
}

// Passes lists the programs.
func (p *Projector) Passes() []Pass {
	if p.Head.Program == nil {
		return []Pass{p.Tower}
	}
	return []Pass{p.Tower, p.Head}
}

// ViewRows returns the most rows that one view yields.
func (p *Projector) ViewRows() int { return cmp.Or(p.Head.Rows, p.Tower.Rows) }

// oneView is the layout of a picture that is resized whole.
func oneView(width, height int, f picture.Filter, parts ...Part) Layout {
	return Layout{Parts: parts, Views: func(m *picture.RGB) []*picture.RGB { return []*picture.RGB{m.Resize(width, height, f)} }}
}

// tiles cuts a picture into squares, row by row.
func tiles(m *picture.RGB, side int) (list []*picture.RGB) {
	for y := 0; y < m.Height; y += side {
		for x := 0; x < m.Width; x += side {
			list = append(list, m.Crop(x, y, side, side))
		}
	}
	return list
}

func ceilDiv(n, unit int) int { return (n + unit - 1) / unit }
