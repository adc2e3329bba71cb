package model

import (
	"fmt"

	"mkbundle/runtime/internal/picture"
)

// idefics3 is SmolVLM and Idefics3: SigLIP over tiles, and over the whole picture.
func idefics3(e *encoder) {
	const around, overview = "<fake_token_around_image>", "<global-img>"
	e.decoders = []string{"llama"}
	e.Prompting = Prompting{Placeholder: "<image>", Filler: "<image>", Markers: []string{around}}
	e.merges = e.pixels("projector.scale_factor", 2)
	tokens, side, longest := e.square(), e.side, e.pixels("preproc_image_size", e.side)
	e.results(e.linear(e.merge(concatenated, e.siglip())[0], "mm.model.fc", anySize))

	e.Lay = func(width, height int) (l Layout) {
		w, h, columns, rows := idefics3Grid(width, height, longest, side)
		for edge := longest - side; e.maxTokens > 0 && (rows*columns+1)*tokens > e.maxTokens && edge >= side; edge -= side {
			w, h, columns, rows = idefics3Grid(width, height, edge, side)
		}
		tiled, newline := rows*columns > 1, ""
		for row := 1; tiled && row <= rows; row++ {
			for column := 1; column <= columns; column++ {
				l.Parts = append(l.Parts, Part{Text: fmt.Sprintf("%s%s<row_%d_col_%d>", newline, around, row, column), Rows: tokens})
				newline = ""
			}
			newline = "\n"
		}
		l.Parts = append(l.Parts, Part{Text: newline + newline + around + overview, Rows: tokens}, Part{Text: around})
		l.Views = func(m *picture.RGB) []*picture.RGB {
			m = m.Resize(w, h, picture.Lanczos).Resize(columns*side, rows*side, picture.Lanczos)
			if !tiled {
				return []*picture.RGB{m}
			}
			return append(tiles(m, side), m.Resize(side, side, picture.Lanczos))
		}
		return l
	}
}

// idefics3Grid scales a picture's long side to edge, and then stretches it to whole tiles.
func idefics3Grid(width, height, edge, side int) (w, h, columns, rows int) {
	// shorter rounds as transformers does.
	shorter := func(long, width, height int) int {
		ratio := float64(width) / float64(height)
		if width < height {
			return int(float64(long) * ratio)
		}
		return int(float64(long) / ratio)
	}
	short := shorter(edge, width, height)
	w, h = edge, max(1, short+short%2)
	if width < height {
		w, h = h, w
	}
	along := ceilDiv(max(w, h), side)
	across := max(1, ceilDiv(shorter(along*side, w, h), side))
	if w < h {
		return w, h, across, along
	}
	return w, h, along, across
}
