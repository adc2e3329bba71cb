package startup

import (
	"errors"
	"fmt"
	"slices"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/detect"
	"mkbundle/internal/gpu/driver"
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/gpu"
)

// A route is one way to open one GPU. The child and its parent take the same.
type route struct {
	Vendor detect.Vendor
	// View and PCI find the GPU among the driver's.
	View view
	PCI  string
	// One of Library and PTX is set.
	Library *jit.Entry
	PTX     []byte
	Types   []quant.Type
	Options gpu.Options
}

// open loads the driver and opens the device. It calls loaded, unless that is nil,
// before it asks anything of the GPU itself.
func (r route) open(newDevice Backend, loaded func()) (_ gpu.Device, emulated bool, _ error) {
	defer r.View.hideOthers()()
	d, err := r.load()
	if err != nil {
		return nil, false, err
	}
	all, err := d.Devices()
	if err != nil {
		return nil, false, explain(r.Vendor, err)
	}
	if loaded != nil {
		loaded()
	}
	index, err := r.find(all)
	if err != nil {
		return nil, false, err
	}
	opened, err := d.Open(index, driver.KeepTypes(r.PTX, r.Types))
	if err != nil {
		return nil, false, explain(r.Vendor, err)
	}
	device, err := newDevice(opened, r.Options)
	if err != nil {
		return nil, false, explain(r.Vendor, err)
	}
	return device, d.Emulated(), nil
}

func (r route) load() (*driver.Driver, error) {
	if r.Library == nil {
		return loadCUDA()
	}
	path, err := r.Library.Loadable()
	if err != nil {
		return nil, &failure{unloadable, err.Error()}
	}
	d, err := driver.OpenLibrary(path)
	if err != nil {
		return nil, &failure{unloadable, fmt.Sprintf("the compiled kernels do not load: %v", err)}
	}
	return d, refuseEmulated(d, r.Library.Path)
}

func loadCUDA() (*driver.Driver, error) {
	d, err := driver.OpenCUDA("")
	if errors.Is(err, driver.ErrNoLibrary) {
		return nil, &failure{transient, "NVIDIA's driver library (libcuda) was not found; install the driver, or in a container add --gpus all"}
	} else if err != nil {
		return nil, explain(detect.NVIDIA, err)
	}
	return d, refuseEmulated(d, "the libcuda that was found")
}

// find returns the driver's number for the GPU. The address decides, since sysfs
// can only guess at the order; the order decides between a GPU's partitions.
func (r route) find(all []driver.Properties) (int, error) {
	same := func(p driver.Properties) bool { return p.PCI == r.PCI }
	switch index := slices.IndexFunc(all, same); {
	case r.View.Index < len(all) && (same(all[r.View.Index]) || index < 0 && len(all) == r.View.Peers):
		return r.View.Index, nil
	case index >= 0:
		return index, nil
	}
	return 0, &failure{transient, fmt.Sprintf("the %s runtime lists no GPU at %s; it may be too old for it", r.Vendor, r.PCI)}
}
