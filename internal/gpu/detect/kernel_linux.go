package detect

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// checkAccess asks without opening: to open /dev/kfd is to set up a GPU process.
func checkAccess(path string) error { return unix.Access(path, unix.R_OK|unix.W_OK) }

func kernelRelease() string {
	var names unix.Utsname
	if unix.Uname(&names) != nil {
		return ""
	}
	return unix.ByteSliceToString(names.Release[:])
}

// askKernelIfFused asks amdgpu whether the GPU is part of the processor. The
// numbers are those of the kernel's amdgpu_drm.h.
func askKernelIfFused(renderNode string) (fused, answered bool) {
	const (
		ioctlInfo   = 0x40206445 // DRM_IOCTL_AMDGPU_INFO
		queryDevice = 0x16       // AMDGPU_INFO_DEV_INFO
		flagFusion  = 1          // AMDGPU_IDS_FLAGS_FUSION
	)
	fd, err := unix.Open(renderNode, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, false
	}
	defer unix.Close(fd)

	// The kernel fills in as much of drm_amdgpu_info_device as there is room for.
	device := new(struct {
		_     [136]byte
		flags uint64
	})
	var pinner runtime.Pinner
	pinner.Pin(device)
	defer pinner.Unpin()
	request := struct {
		result      uint64
		size, query uint32
		_           [16]byte
	}{result: uint64(uintptr(unsafe.Pointer(device))), size: uint32(unsafe.Sizeof(*device)), query: queryDevice}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), ioctlInfo, uintptr(unsafe.Pointer(&request)))
	return device.flags&flagFusion != 0, errno == 0
}
