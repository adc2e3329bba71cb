// The shared library's C interface, which internal/gpu/driver calls. It knows nothing of
// what the kernels do. Every call returns the vendor's error code, and acts on
// the device that mk_select last chose on the calling thread.
#include <string.h>

#include "kernels.cu"
#ifdef __HIP__
#include "../hip/names.h"
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

struct Properties {
  char name[256], pci[32];
  u64 total;
  int major, minor, processors, integrated;
};

enum Memory { DEVICE_MEMORY, MANAGED_MEMORY, PINNED_MEMORY };

struct Launch {
  const void *kernel;
  u32 grid[3], threads;
  bool overlap;
};

EXPORT const char *mk_backend() {
#ifdef __HIP__
  return "hip";
#else
  return "cuda";
#endif
}

EXPORT const char *mk_error_text(int code) { return cudaGetErrorString(cudaError_t(code)); }
EXPORT int mk_version(int *version) { return cudaDriverGetVersion(version); }
EXPORT int mk_count(int *count) { return cudaGetDeviceCount(count); }
EXPORT int mk_select(int device) { return cudaSetDevice(device); }
EXPORT int mk_memory(size_t *free, size_t *total) { return cudaMemGetInfo(free, total); }

EXPORT int mk_properties(Properties *p, int device) {
  cudaDeviceProp all;
  if (int code = cudaGetDeviceProperties(&all, device)) return code;
  memcpy(p->name, all.name, sizeof p->name);
  p->total = all.totalGlobalMem;
  // Not every device has a PCI address, nor every runtime each attribute.
  if (cudaDeviceGetPCIBusId(p->pci, sizeof p->pci, device)) p->pci[0] = 0;
  auto get = [&](cudaDeviceAttr attribute) {
    int value = 0;
    return cudaDeviceGetAttribute(&value, attribute, device) ? 0 : value;
  };
  p->major = get(cudaDevAttrComputeCapabilityMajor);
  p->minor = get(cudaDevAttrComputeCapabilityMinor);
  p->processors = get(cudaDevAttrMultiProcessorCount);
  p->integrated = get(cudaDevAttrIntegrated);
  return 0;
}

EXPORT int mk_allocate(void **memory, size_t bytes, int kind) {
  if (kind == PINNED_MEMORY) return cudaHostAlloc(memory, bytes, 0);
  if (kind == MANAGED_MEMORY) return cudaMallocManaged(memory, bytes, cudaMemAttachGlobal);
  return cudaMalloc(memory, bytes);
}

EXPORT int mk_free(void *memory, int kind) { return kind == PINNED_MEMORY ? cudaFreeHost(memory) : cudaFree(memory); }

// AMD keeps managed memory coherent with the host, and so uncached, unless told not to.
EXPORT int mk_advise([[maybe_unused]] void *memory, [[maybe_unused]] size_t bytes, [[maybe_unused]] int device) {
#ifdef __HIP__
  return hipMemAdvise(memory, bytes, hipMemAdviseSetCoarseGrain, device);
#else
  return 0;
#endif
}

EXPORT int mk_stream_create(cudaStream_t *stream, unsigned flags) { return cudaStreamCreateWithFlags(stream, flags); }
EXPORT int mk_stream_destroy(cudaStream_t stream) { return cudaStreamDestroy(stream); }
EXPORT int mk_synchronize(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

EXPORT int mk_copy(void *to, const void *from, size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}

EXPORT const void *mk_kernel(const char *name) {
#define RETURN_IF_NAMED(kernel) \
  if (strcmp(name, #kernel) == 0) return (const void *)kernel;
  EACH_KERNEL(RETURN_IF_NAMED)
  return nullptr;
}

EXPORT int mk_launch(const Launch *launch, void *argument, cudaStream_t stream) {
  dim3 grid(launch->grid[0], launch->grid[1], launch->grid[2]), block(launch->threads);
  // Graphs keep the overlap from CUDA 12.3 on.
#if !defined(__HIP__) && CUDART_VERSION >= 12030
  if (launch->overlap) {
    cudaLaunchAttribute attribute = {};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {grid, block, 0, stream, &attribute, 1};
    return cudaLaunchKernelExC(&config, launch->kernel, &argument);
  }
#endif
  return cudaLaunchKernel(launch->kernel, grid, block, &argument, 0, stream);
}

EXPORT int mk_capture_begin(cudaStream_t stream, int mode) { return cudaStreamBeginCapture(stream, cudaStreamCaptureMode(mode)); }
EXPORT int mk_capture_end(cudaStream_t stream, cudaGraph_t *graph) { return cudaStreamEndCapture(stream, graph); }
EXPORT int mk_graph_destroy(cudaGraph_t graph) { return cudaGraphDestroy(graph); }
EXPORT int mk_instantiate(cudaGraphExec_t *replay, cudaGraph_t graph, [[maybe_unused]] u64 flags) {
  return cudaGraphInstantiateWithFlags(replay, graph, flags);
}
EXPORT int mk_replay(cudaGraphExec_t replay, cudaStream_t stream) { return cudaGraphLaunch(replay, stream); }
EXPORT int mk_replay_destroy(cudaGraphExec_t replay) { return cudaGraphExecDestroy(replay); }
