package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"unsafe"

	"mkbundle/internal/gpu/driver"
)

// What a submission is planned with, apart from its blocks.
const (
	commandSeconds = 10e-6
	copyRate       = 1e9 // bytes a second, across the slowest bus
)

// Bits of VkPipelineStageFlags and VkAccessFlags.
const (
	deviceStages, hostStage             = 0x800 | 0x1000, 0x4000
	deviceWrites, deviceReads, hostRead = 0x40 | 0x1000, 0x20 | 0x800, 0x2000
)

// command is the only way to record a kernel or a copy, and always follows it with a barrier.
// Kernels reach memory by address, so no validation layer could tell that one is missing.
func (s *stream) command(t *tape, seconds float64, forHost bool, record func(commands handle)) error {
	commands, err := s.extend(t, seconds+commandSeconds)
	if err != nil {
		return err
	}
	record(commands)
	stages, barrier := uintptr(deviceStages), words{head{kind: 46}, [4]uint32{deviceWrites, deviceWrites | deviceReads}}
	if forHost {
		stages |= hostStage
		barrier.at[1] |= hostRead
	}
	s.device.do("vkCmdPipelineBarrier", commands, deviceStages, stages, 0, 1, uintptr(pointer(&barrier)), 0, 0, 0, 0)
	return nil
}

// Copy queues a copy within the device.
func (s *stream) Copy(to, from driver.Address, bytes int64) error {
	return s.copy(&s.device.onDevice, uintptr(to), &s.device.onDevice, uintptr(from), bytes)
}

// Upload queues a copy from pinned memory.
func (s *stream) Upload(to driver.Address, pinned []byte) error {
	return s.copy(&s.device.onDevice, uintptr(to), &s.device.onHost, startOf(pinned), int64(len(pinned)))
}

// Download queues a copy to pinned memory.
func (s *stream) Download(pinned []byte, from driver.Address) error {
	return s.copy(&s.device.onHost, startOf(pinned), &s.device.onDevice, uintptr(from), int64(len(pinned)))
}

func (s *stream) copy(targets *allocations, to uintptr, sources *allocations, from uintptr, bytes int64) error {
	const most = 32 << 20
	for done := int64(0); done < bytes; done += most {
		n := min(most, bytes-done)
		target, targetErr := targets.find(to+uintptr(done), n)
		source, sourceErr := sources.find(from+uintptr(done), n)
		if err := cmp.Or(targetErr, sourceErr); err != nil {
			return err
		}
		err := s.command(&s.once, float64(n)/copyRate, targets == &s.device.onHost, func(commands handle) {
			s.device.do("vkCmdCopyBuffer", commands, source.buffer, target.buffer, 1, uintptr(pointer(&[3]int64{source.offset, target.offset, n})))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// write queues a copy of whole words that travel in the command buffer.
func (s *stream) write(to driver.Address, data []byte) error {
	const most = 64 << 10
	for part := range slices.Chunk(data, most) {
		target, err := s.device.onDevice.find(uintptr(to), int64(len(part)))
		if err != nil {
			return err
		}
		err = s.command(&s.once, 0, false, func(commands handle) {
			s.device.do("vkCmdUpdateBuffer", commands, target.buffer, uintptr(target.offset), uintptr(len(part)), uintptr(pointer(&part[0])))
		})
		if err != nil {
			return err
		}
		to += most
	}
	return nil
}

// A kernel's argument is too large for push constants. It lies in a slot of the
// device's own memory, where every block can read it quickly.
const slotBytes, slabSlots = 320, 3276

func (s *stream) addSlots() error {
	slab, err := s.device.Allocate(slotBytes * slabSlots)
	if failure, ok := errors.AsType[*driver.Error](err); ok && failure.OutOfMemory() {
		slab, err = s.device.AllocateManaged(slotBytes * slabSlots)
	}
	if err != nil {
		return err
	}
	s.slabs = append(s.slabs, slab)
	for i := range driver.Address(slabSlots) {
		s.spareSlots = append(s.spareSlots, slab+i*slotBytes)
	}
	return nil
}

// place gives an argument a slot for as long as a tape lasts.
func (s *stream) place(t *tape, argument []byte) (driver.Address, error) {
	if len(argument) > slotBytes {
		return 0, fmt.Errorf("an argument of %d bytes is too large", len(argument))
	}
	if len(s.spareSlots) == 0 {
		if err := s.addSlots(); err != nil {
			return 0, err
		}
	}
	last := len(s.spareSlots) - 1
	slot := s.spareSlots[last]
	s.spareSlots, t.slots = s.spareSlots[:last], append(t.slots, slot)
	return slot, s.write(slot, argument)
}

// Launch dispatches a kernel, in parts if it would outlast a submission.
func (s *stream) Launch(l driver.Launch, argument unsafe.Pointer, bytes int) error {
	const computeBindPoint = 1
	t, device := cmp.Or(s.capture, &s.once), s.device
	slot, err := s.place(t, unsafe.Slice((*byte)(argument), bytes))
	if err != nil {
		return err
	}
	// Blocks run in waves, one on each processor.
	processors := float64(device.Processors)
	waves := max(math.Floor(min((submission.Seconds()-commandSeconds)/l.BlockSeconds, math.MaxInt32)), 1)
	for origin, size := range cut(l.Grid, uint64(waves*processors)) {
		push := pushConstants{arguments: slot, codebooks: device.codebooks}
		copy(push.origin[:], origin[:])
		copy(push.grid[:], l.Grid[:])
		seconds := math.Ceil(float64(size[0])*float64(size[1])*float64(size[2])/processors) * l.BlockSeconds
		err := s.command(t, seconds, false, func(commands handle) {
			device.do("vkCmdBindPipeline", commands, computeBindPoint, uintptr(l.Kernel))
			device.do("vkCmdPushConstants", commands, device.pipelines.layout, computeStage, 0, unsafe.Sizeof(push), uintptr(pointer(&push)))
			device.do("vkCmdDispatch", commands, uintptr(size[0]), uintptr(size[1]), uintptr(size[2]))
		})
		if err != nil {
			return err
		}
	}
	if s.capture != nil {
		return nil
	}
	// The GPU can work while the host prepares what follows.
	return s.flush(0)
}

// cut yields the origins and sizes of boxes that fill a grid, each of at most that
// many blocks, and no longer on any side than every device allows.
func cut(grid [3]uint32, blocks uint64) iter.Seq2[[3]uint32, [3]uint32] {
	const longestSide = 65535
	var box [3]uint32
	for i, side := range grid {
		box[i] = uint32(max(min(uint64(side), blocks, longestSide), 1))
		blocks /= uint64(box[i])
	}
	return func(yield func(origin, size [3]uint32) bool) {
		for z := uint32(0); z < grid[2]; z += box[2] {
			for y := uint32(0); y < grid[1]; y += box[1] {
				for x := uint32(0); x < grid[0]; x += box[0] {
					if !yield([3]uint32{x, y, z}, [3]uint32{min(box[0], grid[0]-x), min(box[1], grid[1]-y), min(box[2], grid[2]-z)}) {
						return
					}
				}
			}
		}
	}
}
