// The part of the CUDA runtime that ../cuda/library.cu calls. hip/hip_runtime.h
// includes it under HIP's names.
#pragma once
#include "streams.h"

namespace emu {

// The stand-in compiler writes the targets over the dashes, so that one build by
// g++ serves every target with the same instructions.
static volatile char compiled_for[] = "standin-target=----------------------------------------";

static std::string targets() {
  std::string text((const char *)compiled_for + strlen("standin-target="));
  return text.substr(0, text.find('-'));
}

static Machine machine() { return Machine(entry(targets(), 0)); }

// find_code returns why a device cannot launch this library's kernels. HIP loads
// them for one visible device after another, and stops at the first without code.
static int find_code(int device) {
  auto has_code = [](int i) { return ("," + targets() + ",").find("," + machine().architecture(i) + ",") != std::string::npos; };
  if (!has_code(device)) return NO_BINARY;
  for (int earlier = 0; machine().amd() && earlier < device; earlier++) {
    if (!has_code(earlier)) return INVALID_FUNCTION;
  }
  return OK;
}

static const Kernel *kernel_at(const void *address);

// The runtime starts each thread on the first device.
static void choose_default() { current_device = current_device < 0 ? 0 : current_device; }

} // namespace emu

typedef int cudaError_t;
typedef emu::Stream *cudaStream_t;
typedef emu::Work *cudaGraph_t, *cudaGraphExec_t;
struct cudaDeviceProp { char name[256]; size_t totalGlobalMem; };
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount = 16, cudaDevAttrIntegrated = 18,
  cudaDevAttrComputeCapabilityMajor = 75, cudaDevAttrComputeCapabilityMinor = 76,
};
enum { cudaMemAttachGlobal, cudaMemcpyDefault };
typedef int cudaStreamCaptureMode;

static const char *cudaGetErrorString(int code) { return emu::error_text(code); }
static int cudaDriverGetVersion(int *version) { return *version = emu::machine().version(), 0; }
static int cudaGetDeviceCount(int *count) { return *count = emu::machine().count(), emu::machine().start(); }
static int cudaSetDevice(int device) { return emu::machine().has(device) ? emu::current_device = device, emu::OK : emu::INVALID_DEVICE; }
static int cudaDeviceGetPCIBusId(char *text, int length, int device) { return emu::machine().pci(text, length, device); }
static int cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int device) { return emu::machine().attribute(value, which, device); }

static int cudaGetDeviceProperties(cudaDeviceProp *p, int device) {
  snprintf(p->name, sizeof p->name, "%s", emu::machine().name(device).c_str());
  p->totalGlobalMem = emu::machine().bytes(device);
  return emu::machine().has(device) ? emu::OK : emu::INVALID_DEVICE;
}

static int cudaMemGetInfo(size_t *free, size_t *total) { return emu::choose_default(), emu::memory(free, total); }
static int cudaMalloc(void **out, size_t bytes) { return emu::choose_default(), emu::allocate(out, bytes, emu::DEVICE_KIND); }
static int cudaMallocManaged(void **out, size_t bytes, int) { return emu::choose_default(), emu::allocate(out, bytes, emu::MANAGED_KIND); }
static int cudaHostAlloc(void **out, size_t bytes, int) { return emu::choose_default(), emu::allocate(out, bytes, emu::PINNED_KIND); }
static int cudaFree(void *start) { return emu::release(start, false); }
static int cudaFreeHost(void *start) { return emu::release(start, true); }

static int cudaStreamCreateWithFlags(cudaStream_t *stream, int) { return emu::choose_default(), *stream = emu::new_stream(), 0; }
static int cudaStreamDestroy(cudaStream_t stream) { return delete stream, 0; }
static int cudaStreamSynchronize(cudaStream_t stream) { return emu::synchronize(stream); }
static int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int, cudaStream_t stream) { return emu::copy(to, from, bytes, stream); }

static int launch_emulated(const void *kernel, dim3 grid, dim3 block, void **arguments, bool overlap, cudaStream_t stream) {
  if (int code = emu::find_code(stream->device)) return code;
  return emu::launch({emu::kernel_at(kernel), grid, block.x, arguments[0], overlap}, stream);
}

static int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t, cudaStream_t stream) {
  return launch_emulated(kernel, grid, block, arguments, false, stream);
}

static int cudaStreamBeginCapture(cudaStream_t stream, int) { return emu::begin_capture(stream); }
static int cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) { return emu::end_capture(stream, graph); }
static int cudaGraphDestroy(cudaGraph_t graph) { return delete graph, 0; }
static int cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream) { return emu::replay(replay, stream); }
static int cudaGraphExecDestroy(cudaGraphExec_t replay) { return delete replay, 0; }
