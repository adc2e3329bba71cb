package main

// SMMLA multiplies eight codes of two tokens by eight of two rows. So with I8MM a
// panel has, in place of two steps of four rows, both steps of two rows each.

// putPaired holds a vector of codes back until its neighbouring step comes.
func (p *packer) putPaired(step int, v vec) {
	if step%2 == 0 {
		p.waiting[step] = v
		return
	}
	upper, lower := p.u.interleave("DQ", p.waiting[step-1], v)
	p.put(p.t.codesAt(0, step-1), upper)
	p.put(p.t.codesAt(0, step), lower)
}

// multiplyPaired is multiply. An odd token is paired with itself.
func (t *tile) multiplyPaired(panel, x gpr, first int) {
	pairs := (t.tokens + 1) / 2
	sums := t.zeros(pairs, 2*t.layout.strips)
	for quad := first; quad < first+t.t.run(t.isa); quad += 4 {
		eights := make([][2]vec, pairs)
		for pair := range eights {
			codes := func(token int) vec { return t.load(x.at(min(token, t.tokens-1)*t.t.record().bytes + 4*quad)) }
			eights[pair][0], eights[pair][1] = t.interleave("QDQ", codes(2*pair), codes(2*pair+1))
		}
		for strip := range t.layout.strips {
			for i := range 4 {
				weights := t.load(t.at(panel, strip, t.t.codesAt(0, quad+i)))
				for pair := range eights {
					t.op("SMMLA", weights, eights[pair][i/2], sums[pair][2*strip+i%2])
				}
				t.free(weights)
			}
		}
		for _, eight := range eights {
			t.free(eight[0], eight[1])
		}
	}
	for pair := range pairs {
		for strip := range t.layout.strips {
			even, odd := t.interleave("QDQ", sums[pair][2*strip], sums[pair][2*strip+1])
			t.sums[2*pair][strip].vec = even
			if 2*pair+1 < t.tokens {
				t.sums[2*pair+1][strip].vec = odd
			} else {
				t.free(odd)
			}
		}
	}
}
