// The types and numbers of NVIDIA's cuda.h that libcuda.cu needs. With
// VENDOR_HEADER they come from the real header instead, which then checks both
// these numbers and the signatures in libcuda.cu.
#pragma once
#include <stddef.h>

#ifdef VENDOR_HEADER
#include <cuda.h>
#else
enum CUresult : int {};
enum CUdevice_attribute : int {};
enum CUjit_option : int { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
enum CUstreamCaptureMode : int { CU_STREAM_CAPTURE_MODE_RELAXED = 2 };
enum { CU_MEM_ATTACH_GLOBAL = 1, CU_STREAM_NON_BLOCKING = 1, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct Opaque *CUcontext, *CUmodule, *CUfunction, *CUstream, *CUgraph, *CUgraphExec;

struct CUlaunchAttribute {
  int id;
  union alignas(8) {
    char pad[64];
    int programmaticStreamSerializationAllowed;
  } value;
};

struct CUlaunchConfig {
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute *attrs;
  unsigned numAttrs;
};
#endif

static_assert(CU_JIT_ERROR_LOG_BUFFER == 5 && CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES == 6);
static_assert(CU_STREAM_CAPTURE_MODE_RELAXED == 2 && CU_MEM_ATTACH_GLOBAL == 1 && CU_STREAM_NON_BLOCKING == 1);
static_assert(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION == 6);
static_assert(sizeof(CUlaunchAttribute) == 72 && offsetof(CUlaunchAttribute, value) == 8);
static_assert(sizeof(CUlaunchConfig) == 56 && offsetof(CUlaunchConfig, hStream) == 32 && offsetof(CUlaunchConfig, numAttrs) == 48);

#ifdef VENDOR_HEADER
static_assert(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT == 16 && CU_DEVICE_ATTRIBUTE_INTEGRATED == 18);
static_assert(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR == 75 && CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR == 76);
static_assert(CUDA_ERROR_OUT_OF_MEMORY == 2);
#endif
