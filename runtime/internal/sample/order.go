package sample

import (
	"fmt"
	"slices"
	"strings"
)

// A Stage is one sampler of the chain, by llama.cpp's letter for it.
type Stage byte

// The stages, in their default order. The last two run only where an Order names them.
const (
	Penalties   Stage = 'e'
	DRY         Stage = 'd'
	TopNSigma   Stage = 's'
	TopK        Stage = 'k'
	Typical     Stage = 'y'
	TopP        Stage = 'p'
	MinP        Stage = 'm'
	XTC         Stage = 'x'
	Temperature Stage = 't'
	Infill      Stage = 'i'
	AdaptiveP   Stage = 'a' // acts last, wherever it stands
)

// An Order lists the stages that run. A nil one is the default, and an empty one runs none.
type Order []Stage

// maxStages leaves room to repeat a few. Each may pass over the whole vocabulary.
const maxStages = 16

var defaultOrder = Order{Penalties, DRY, TopNSigma, TopK, Typical, TopP, MinP, XTC, Temperature}

// stageNames has llama.cpp's name for each stage, and then its other spellings.
var stageNames = []struct {
	stage Stage
	names string
}{
	{Penalties, "penalties"}, {DRY, "dry"}, {TopNSigma, "top_n_sigma"}, {TopK, "top_k"},
	{Typical, "typ_p typ typical typical_p"}, {TopP, "top_p nucleus"}, {MinP, "min_p"}, {XTC, "xtc"},
	{Temperature, "temperature temp"}, {Infill, "infill"}, {AdaptiveP, "adaptive_p"},
}

// ParseOrder reads stages by name, in any case and with or without dashes. It
// returns apart the names that it does not know, which llama.cpp skips.
func ParseOrder(names []string) (order Order, unknown []string) {
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	stages := map[string]Stage{}
	for _, entry := range stageNames {
		for name := range strings.FieldsSeq(entry.names) {
			stages[plain.Replace(name)] = entry.stage
		}
		stages[string(entry.stage)] = entry.stage
	}
	order = Order{}
	for _, name := range names {
		if stage, known := stages[plain.Replace(strings.ToLower(name))]; known {
			order = append(order, stage)
		} else if name != "" {
			unknown = append(unknown, name)
		}
	}
	return order, unknown
}

func (o Order) stages() Order {
	if o == nil {
		return defaultOrder
	}
	return o
}

// Names returns llama.cpp's names for the stages.
func (o Order) Names() []string {
	names := []string{}
	for _, stage := range o.stages() {
		for _, entry := range stageNames {
			if name, _, _ := strings.Cut(entry.names, " "); entry.stage == stage {
				names = append(names, name)
			}
		}
	}
	return names
}

func (o Order) check() error {
	if len(o) > maxStages {
		return fmt.Errorf("%d samplers are listed; the limit is %d", len(o), maxStages)
	}
	return nil
}

// active appends the stages that would change anything.
func (p *Params) active(stages Order) Order {
	if p.Mirostat != 0 {
		return append(stages, Temperature) // as in llama.cpp, it takes the place of all the others
	}
	for _, stage := range p.Order.stages() {
		if p.changes(stage) {
			stages = append(stages, stage)
		}
	}
	return stages
}

func (p *Params) changes(stage Stage) bool {
	switch stage {
	case Penalties:
		return p.RepeatPenalty != 1 || p.PresencePenalty != 0 || p.FrequencyPenalty != 0
	case DRY:
		return p.DRYMultiplier != 0 && p.DRYBase >= 1 && p.DRYLastN != 0
	case TopNSigma:
		return p.TopNSigma > 0
	case TopK:
		return p.TopK > 0
	case Typical:
		return p.TypicalP > 0 && p.TypicalP < 1
	case TopP:
		return p.TopP < 1
	case MinP:
		return p.MinP > 0
	case XTC:
		return p.XTCProbability > 0 && p.XTCThreshold <= 0.5
	}
	return stage != AdaptiveP
}

func (p *Params) isAdaptive() bool {
	return p.Mirostat == 0 && p.AdaptiveTarget >= 0 && slices.Contains(p.Order, AdaptiveP)
}

// isGreedy reports whether the stages are sure to end in the likeliest token.
func (p *Params) isGreedy(stages Order) bool {
	for _, stage := range stages {
		switch stage {
		case TopNSigma, TopK, TopP, MinP:
		case Temperature:
			return p.Temperature <= 0 && !p.isDynamic()
		default:
			return false
		}
	}
	return false
}

func (p *Params) isDynamic() bool { return p.DynamicRange > 0 && p.Mirostat == 0 }
