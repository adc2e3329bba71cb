package gpu

import (
	"slices"
	"strconv"
)

// A Choice is one decision that lowering makes and that a timing may override.
type Choice struct {
	Name string
	// Variants has the default first. All give the same results, apart from rounding.
	Variants []string
	// Rows is the size of a batch, all of one sequence, at which it matters.
	Rows int
	// Experts is set if it is about Experts ops. Attention is set if it is about
	// attention, which shows only with a long context. Others are about MatMul.
	Experts, Attention bool
}

// Variants maps a Choice's name to a variant. A missing or unknown one is the default.
type Variants map[string]string

// The decisions, by their places in choices, which is the order in which they are timed.
const (
	matrices = iota
	sixteenRows
	splitK
	widestPanel
	expertPanel
	draftedRows
	singleRows
	choiceCount
)

var choices = [choiceCount]Choice{
	matrices:    {Name: "matrices", Variants: []string{"cooperative", "plain"}, Rows: 256},
	sixteenRows: {Name: "16 rows", Variants: []string{"vectors", "panel"}, Rows: fewRows},
	splitK:      {Name: "split-K", Variants: []string{"one wave", "two waves", "off"}, Rows: 32},
	widestPanel: {Name: "widest panel", Variants: []string{"128", "64"}, Rows: 256},
	expertPanel: {Name: "expert panel", Variants: []string{"wide", "narrow"}, Rows: 256, Experts: true},
	draftedRows: {Name: "drafted rows", Variants: []string{"together", "apart"}, Rows: 4, Attention: true},
	singleRows:  {Name: "single rows", Variants: []string{"scalar", "tensor"}, Rows: 1, Attention: true},
}

// chosen has the place of each choice's variant, so its zero value is the defaults.
type chosen [choiceCount]int

func (c chosen) is(choice int, variant string) bool {
	return choices[choice].Variants[c[choice]] == variant
}

func (d *device) offers(choice int) bool {
	switch choice {
	case singleRows:
		return d.features.tensorCores != 0 && d.traits.WidestTensorHead > 0
	case widestPanel:
		return d.traits.WidestPanel == 0
	case matrices:
		// A library has only one kind of panels for each type.
		return d.traits.Specialized && d.features.tensorTypes != 0
	}
	return true
}

// Choices lists the decisions for which this GPU has more than one variant.
func (d *device) Choices() (offered []Choice) {
	for i, c := range choices {
		if d.offers(i) {
			offered = append(offered, c)
		}
	}
	return offered
}

// Use sets the variants of later calls of Size and Compile, and must not run
// beside them. What is already compiled keeps its own.
func (d *device) Use(v Variants) {
	d.chosen = chosen{}
	if d.traits.WidestPanel != 0 {
		d.chosen[widestPanel] = slices.Index(choices[widestPanel].Variants, strconv.Itoa(d.traits.WidestPanel))
	}
	for i, c := range choices {
		if d.offers(i) {
			d.chosen[i] = max(0, slices.Index(c.Variants, v[c.Name]))
		}
	}
}

// Alternatives returns the defaults, then every choice's second variant, and so on.
// Between them they have each variant.
func Alternatives(choices []Choice) (all []Variants) {
	for _, c := range choices {
		for i, variant := range c.Variants {
			if i == len(all) {
				all = append(all, Variants{})
			}
			all[i][c.Name] = variant
		}
	}
	return all
}
