package cpu

import (
	"slices"
	"strings"

	"mkbundle/runtime/internal/op"
)

// A namedStage is a stage with the names of its ops, and the layer of the first.
type namedStage struct {
	stage
	name  string
	layer int
}

// name notes the ops in progress on the open stage.
func (c *compiler) name() {
	s := &c.stages[len(c.stages)-1]
	if s.name == "" {
		s.name = c.label
	} else if !slices.Contains(strings.Split(s.name, ", "), c.label) {
		s.name += ", " + c.label
	}
}

// label names ops by their kind, or products by their weights: "ffn_up Q4_K".
func label(ops ...op.Op) string {
	var names []string
	for _, o := range ops {
		name := o.Func.Kind()
		if f, ok := o.Func.(*op.MatMul); ok {
			name = o.Name[strings.LastIndexByte(o.Name, '.')+1:] + " " + f.Weights.Type.String()
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}
