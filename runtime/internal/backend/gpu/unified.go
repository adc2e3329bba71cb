package gpu

import (
	"errors"

	"mkbundle/internal/host"
	"mkbundle/runtime/internal/backend"
)

// A memoryPolicy says where a device's allocations come from.
type memoryPolicy struct {
	// shared is set when even plain allocations come out of the host's memory.
	shared bool
	// managed is set when managed memory takes what the device's own cannot, and
	// reserve is then how much of its own is left to the driver and the desktop.
	managed bool
	reserve int64
	// carveOut is how much of a shared device's memory is nevertheless not the host's.
	carveOut int64
}

// A reading is what the driver and the system call free, and the device's total.
type reading struct {
	device, total, managed int64
	system                 int64 // zero if unknown
}

func (d *device) chooseMemory(o Options) error {
	free, total, err := d.gpu.Memory()
	if err != nil {
		return err
	}
	// From Linux 6.10 on, amdgpu may serve an APU from system memory (GTT) instead
	// of its carve-out, and the driver then reports that size as the total.
	carvedOut := total <= o.CarveOut && total >= o.CarveOut-o.CarveOut/64
	d.memory.shared = o.Integrated && !carvedOut
	if d.memory.shared && d.traits.CarveOutFirst {
		d.memory.carveOut = o.CarveOut
	}
	if o.Managed {
		if trial, err := d.gpu.AllocateManaged(4096); err == nil {
			d.memory.managed = d.gpu.Free(trial) == nil
			d.memory.reserve = min(free/16, 512<<20)
		}
	}
	d.info.Unified = d.memory.shared || d.memory.managed
	return nil
}

// Info reads the free memory anew, since other models may have come or gone.
func (d *device) Info() backend.Info {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	// A GPU that has failed has nothing free, and says so when it is next used.
	free, total, _ := d.gpu.Memory()
	info := d.info
	info.Free, info.Dedicated = d.memory.budget(reading{free, total, d.gpu.ManagedRoom(), host.AvailableMemory()}, info.Backend == "cuda")
	return info
}

// budget returns how many bytes a plan may use, and how many of those are not the host's.
func (m memoryPolicy) budget(r reading, nvidia bool) (free, dedicated int64) {
	own := max(r.device-m.reserve, 0)
	switch {
	case m.shared && r.system > 0 && nvidia:
		// NVIDIA's figure leaves out the file cache, which gives way.
		free = r.system
	case m.shared && r.system > 0:
		carvedOut := max(m.carveOut-(r.total-r.device), 0)
		free = min(own, carvedOut+r.system)
		if m.managed {
			free += min(r.managed, carvedOut+r.system-free)
		}
		dedicated = min(carvedOut, free)
	case m.shared:
		free = r.device
	case m.managed:
		free, dedicated = own+min(r.managed, r.system), own
	default:
		free, dedicated = r.device, r.device
	}
	return max(free, 1), dedicated
}

// allocate prefers the device's own memory, which is cached better and never swapped.
func (d *device) allocate(bytes int64) (address, error) {
	if d.hasRoom(bytes) {
		a, err := d.gpu.Allocate(bytes)
		err = d.explainAllocation(err, bytes)
		if !d.memory.managed || !errors.Is(err, backend.ErrOutOfMemory) {
			return a, err
		}
	}
	a, err := d.gpu.AllocateManaged(bytes)
	return a, d.explainAllocation(err, bytes)
}

func (d *device) hasRoom(bytes int64) bool {
	if !d.memory.managed {
		return true
	}
	free, _, _ := d.gpu.Memory() // after a failure, the allocation reports it
	return free-bytes >= d.memory.reserve
}
