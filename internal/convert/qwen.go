package convert

import "slices"

func qwen2(b *builder) {
	b.beginQwen()
	b.describeUnusualHeadWidth()
	b.wholeRope("linear", "yarn")
	for _, l := range b.layers("layers") {
		l.llamaBlock(traits{})
	}
	b.endDecoder(traits{})
}

func qwen3(b *builder) {
	b.beginQwen()
	b.describeHeadWidth(b.HeadWidth, "")
	b.wholeRope("linear", "yarn")
	for _, l := range b.layers("layers") {
		l.llamaBlock(traits{})
		l.headNorms(traits{})
	}
	b.endDecoder(traits{})
}

func qwen3vl(b *builder) {
	var c struct {
		Vision struct {
			Deepstack []int `json:"deepstack_visual_indexes"`
		} `json:"vision_config"`
	}
	b.read(&c)
	b.set("n_deepstack_layers", uint32(len(c.Vision.Deepstack)))
	b.describeSections(24, 20, 20)
	qwen3(b)
}

func (b *builder) beginQwen() {
	var c struct {
		Slides bool `json:"use_sliding_window"`
	}
	b.read(&c)
	b.requireActivation(b.Activation, "silu", "swish")
	b.beginDecoder()
	if c.Slides {
		b.endContextAtWindow()
	}
}

// describeSections says which pairs follow time, height and width. In text all
// three are the position.
func (b *builder) describeSections(usual ...int32) {
	sections := b.Rope.Sections
	if sections == nil {
		sections = usual
	}
	b.set("rope.dimension_sections", slices.Concat(sections, make([]int32, 4))[:4])
}
