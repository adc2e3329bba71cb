package grammar

import (
	"errors"
	"fmt"
)

var errEmpty = errors.New("no text can satisfy it")

// analyze finds what the matcher needs to know of the nodes, in linear time.
func (p *program) analyze() error {
	users := p.users()
	p.propagate(users, true, func(n *node) *bool { return &n.live })
	p.propagate(users, false, func(n *node) *bool { return &n.nullable })
	if err := p.rankRules(); err != nil {
		return err
	}
	if !p.nodes[startNode].live {
		return errEmpty
	}
	var boundary [257]bool
	for _, n := range p.nodes {
		if n.op == opByte {
			boundary[n.lo], boundary[int(n.hi)+1] = true, true
		}
	}
	for b := 1; b < 256; b++ {
		if p.classOf[b] = p.classOf[b-1]; boundary[b] {
			p.classOf[b]++
		}
	}
	p.classes = int(p.classOf[255]) + 1
	return nil
}

// A userList has for each node those that lead to it, as linked lists: there may be millions.
type userList struct {
	first []int32 // by node, an edge, or zero for none
	later []int32 // by edge; a node's two edges are 2i and 2i+1
}

func (p *program) users() userList {
	users := userList{make([]int32, len(p.nodes)), make([]int32, 2*len(p.nodes))}
	link := func(edge, to int32) { users.later[edge], users.first[to] = users.first[to], edge }
	for i := startNode; int(i) < len(p.nodes); i++ {
		n := &p.nodes[i]
		link(2*i, n.next)
		switch n.op {
		case opFork:
			link(2*i+1, n.other)
		case opLoop:
			link(2*i+1, p.rules[n.other].start)
		}
	}
	return users
}

// propagate flags the nodes from which the end of their rule can be reached, with or without reading.
func (p *program) propagate(users userList, reading bool, flag func(*node) *bool) {
	is := func(i int32) bool { return *flag(&p.nodes[i]) }
	reaches := func(n *node) bool {
		switch n.op {
		case opFork:
			return is(n.next) || is(n.other)
		case opLoop:
			return is(n.next) && (n.min == 0 || is(p.rules[n.other].start))
		}
		return reading && is(n.next)
	}
	*flag(&p.nodes[acceptNode]), *flag(&p.nodes[returnNode]) = true, true
	for found := []int32{acceptNode, returnNode}; len(found) > 0; found = found[1:] {
		for edge := users.first[found[0]]; edge != 0; edge = users.later[edge] {
			i := edge / 2
			if n := &p.nodes[i]; !is(i) && reaches(n) {
				*flag(n), found = true, append(found, i)
			}
		}
	}
}

func (p *program) isNullable(rule int32) bool { return p.nodes[p.rules[rule].start].nullable }

// firstCalls returns the rules that a rule can call before it reads anything.
func (p *program) firstCalls(rule int, seen []bool) (called []int32) {
	for todo := []int32{p.rules[rule].start}; len(todo) > 0; todo = todo[1:] {
		i := todo[0]
		if seen[i] {
			continue
		}
		seen[i] = true
		switch n := &p.nodes[i]; n.op {
		case opFork:
			todo = append(todo, n.next, n.other)
		case opLoop:
			called = append(called, n.other)
			if n.min == 0 || p.isNullable(n.other) {
				todo = append(todo, n.next)
			}
		}
	}
	return called
}

// rankRules sorts the rules topologically by their first calls. A cycle is left recursion.
func (p *program) rankRules() error {
	seen := make([]bool, len(p.nodes))
	calls, waiting := make([][]int32, len(p.rules)), make([]int, len(p.rules))
	for i := range p.rules {
		calls[i] = p.firstCalls(i, seen)
		for _, called := range calls[i] {
			waiting[called]++
		}
	}
	var order []int32
	for i, callers := range waiting {
		if callers == 0 {
			order = append(order, int32(i))
		}
	}
	for rank := 0; rank < len(order); rank++ {
		p.rules[order[rank]].rank = int32(rank)
		for _, called := range calls[order[rank]] {
			if waiting[called]--; waiting[called] == 0 {
				order = append(order, called)
			}
		}
	}
	if len(order) == len(p.rules) {
		return nil
	}
	return fmt.Errorf("the rule %.60q is left-recursive; write the repetition with * or +", p.nameInCycle(calls, waiting))
}

// nameInCycle walks back through the callers of unranked rules, which must end in a cycle.
func (p *program) nameInCycle(calls [][]int32, waiting []int) string {
	caller, at := make([]int32, len(p.rules)), int32(0)
	for i, called := range calls {
		if waiting[i] > 0 {
			for _, at = range called {
				caller[at] = int32(i)
			}
		}
	}
	for step := range 2 * len(p.rules) {
		if at = caller[at]; step >= len(p.rules) && p.rules[at].name != "" {
			break
		}
	}
	return p.rules[at].name
}
