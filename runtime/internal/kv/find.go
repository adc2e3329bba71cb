package kv

// A match is the best place in the tree from which to go on with some tokens.
type match struct {
	length     int
	end        *page  // has the last of those positions, or is the root
	checkpoint *piece // has the recurrent state there
	// common is the longest cached prefix, whether or not it can be resumed.
	common int
}

// Reusable returns how many of the tokens a sequence opened now would not compute.
func (p *Pool) Reusable(tokens []int32) int { return p.find(tokens).length }

func (p *Pool) find(tokens []int32) match {
	best := match{end: &p.root}
	p.search(&p.root, tokens, 0, 0, &best)
	return best
}

// search improves best with the children of a page, which begin at position
// start. The pages above them have window pages from index unbroken on.
// Sequences that ran side by side leave equal siblings, so every full match is followed.
func (p *Pool) search(parent *page, tokens []int32, start, unbroken int, best *match) {
	for _, n := range parent.children {
		common := CommonPrefix(n.tokens[:n.filled], tokens[start:])
		if common == 0 {
			continue
		}
		best.common = max(best.common, start+common)
		unbroken := unbroken
		if n.window == nil {
			unbroken = start/pageTokens + 1
		}
		consider := func(length int, checkpoint *piece) {
			visible := p.window == 0 || n.window != nil && unbroken <= p.firstVisible(length)
			if visible && length > best.length {
				best.length, best.end, best.checkpoint = length, n, checkpoint
			}
		}
		if !p.Recurrent() {
			consider(start+common, nil)
		}
		for _, c := range n.checkpoints {
			if c.tokens <= common {
				consider(start+c.tokens, c)
			}
		}
		if common == pageTokens {
			p.search(n, tokens, start+pageTokens, unbroken, best)
		}
	}
}

// path returns the pages from the first of a sequence to n.
func (n *page) path() []*page {
	depth := 0
	for above := n; above.parent != nil; above = above.parent {
		depth++
	}
	pages := make([]*page, depth)
	for ; depth > 0; depth, n = depth-1, n.parent {
		pages[depth-1] = n
	}
	return pages
}

// CommonPrefix returns how many leading tokens a and b share.
func CommonPrefix(a, b []int32) int {
	n := min(len(a), len(b))
	for i := range n {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}
