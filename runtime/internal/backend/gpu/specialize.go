package gpu

import (
	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
)

// specOf says what kernel a launch needs, where kernels are specialized.
func specOf(k kernel, threads int, args any) driver.Spec {
	spec := driver.Spec{Name: kernelTable[k].name, Threads: threads}
	switch args := args.(type) {
	case *repackArgs:
		spec.Types[0] = args.kind
	case *embedArgs:
		spec.Types[0] = args.kind
	case *productArgs:
		if k != joinProducts {
			spec.Types[0] = args.matrices[0].kind
		}
	case *rotateArgs:
		spec.Types = args.cache.types()
	case *attendArgs:
		if k != joinSplits {
			spec.Types = args.cache.types()
		}
	}
	return spec
}

func (c *cacheArgs) types() (types [2]quant.Type) {
	for plane, quantized := range c.quantized {
		if types[plane] = quant.F16; quantized != 0 {
			types[plane] = quant.Q8_0
		}
	}
	return types
}

// findKernels looks up those that serve every launch.
func (d *device) findKernels() (err error) {
	for k := range kernelCount {
		if d.kernels[k], err = d.gpu.Kernel(driver.Spec{Name: kernelTable[k].name}); err != nil {
			return err
		}
	}
	return nil
}

// specialize makes the kernels of every batch now. A driver's compiler then neither
// delays a request, nor runs in a confined process.
func (p *program) specialize() error {
	for _, s := range p.segments {
		for _, shape := range p.representativeShapes() {
			r := recorder{device: p.device, shape: shape, rehearsing: true}
			if err := r.segment(s); err != nil {
				return err
			}
		}
	}
	for _, s := range p.allStacks() {
		r := recorder{device: p.device, rehearsing: true}
		r.repack(s.matrix, 0, 0)
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

// representativeShapes have between them every launch, apart from its grid.
func (p *program) representativeShapes() (shapes []shape) {
	most := p.tables.most
	within := func(rows int, most counts) counts { return counts{min(rows, most.rows), 1, min(rows-1, 1)} }
	for rows := 1; rows < 2*most.whole.rows; rows *= 2 {
		shapes = append(shapes, shape{whole: within(rows, most.whole), selected: within(rows, most.selected), spans: 1})
	}
	return shapes
}
