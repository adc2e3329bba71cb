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
	free, _, _ := d.gpu.Memory()
	info := d.info
	info.Free, info.Dedicated = d.memory.budget(free, host.AvailableMemory(), info.Backend == "cuda")
	return info
}

// budget returns how many bytes a plan may use, and how many of those are not the
// host's, given what the driver and the system call free. The latter is zero if unknown.
func (m memoryPolicy) budget(device, system int64, nvidia bool) (free, dedicated int64) {
	switch {
	case m.shared && system > 0 && (m.managed || nvidia):
		// NVIDIA's figure leaves out the file cache, which gives way.
		free = system
	case m.shared && system > 0:
		free = min(device, system)
	case m.shared:
		free = device
	case m.managed:
		dedicated = max(device-m.reserve, 0)
		free = dedicated + system
	default:
		free, dedicated = device, device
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
