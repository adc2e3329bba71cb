// A stand-in libcuda.so.1. It cannot run PTX: it checks the text's version, target
// and entries, and runs the emulated build of the same sources that the text names
// in a comment, or else STANDIN_MODULE.
#include <dlfcn.h>

#include "driver_types.h"
#include "streams.h"

using namespace emu;

struct Module { std::string text; void *library; };

static bool started;
Machine emu::machine() { return Machine("sm_86"); }
static CUresult result(int code) { return CUresult(code); }

// A context is its device's number plus one, and belongs to a thread.
#define IN_CONTEXT(call) result(current_device < 0 ? int(INVALID_CONTEXT) : int(call))
#define AFTER_INIT(call) result(started ? int(call) : 3)

// CUDA 12.2 reads PTX up to 8.2, and so on.
static bool too_new(const std::string &text) {
  int major = 0, minor = 0;
  size_t at = text.find("\n.version ");
  if (at != text.npos) sscanf(&text[at], " .version %d.%d", &major, &minor);
  return (major + 4) * 1000 + minor * 10 > machine().version();
}

static int load(CUmodule *out, const std::string &text) {
  if (too_new(text)) return UNSUPPORTED_PTX_VERSION;
  const std::string comment = "// emulated by ", target = ".target sm_";
  size_t named = text.find(comment), targeted = text.find(target);
  if (targeted == text.npos || atoi(&text[targeted + target.size()]) > machine().capability()) return INVALID_PTX;
  std::string path = setting("STANDIN_MODULE");
  if (named != text.npos) path = text.substr(named + comment.size(), text.find('\n', named) - named - comment.size());
  void *library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW);
  if (!library) return INVALID_PTX;
  record("module\n");
  *out = CUmodule(new Module{text, library});
  return OK;
}

static int find(CUfunction *out, const Module *module, const std::string &name) {
  if (module->text.find(".entry " + name + "(") == std::string::npos) return NOT_FOUND;
  auto lookup = (const Kernel *(*)(const char *))dlsym(module->library, "emulated_kernel");
  *out = CUfunction(lookup(name.c_str()));
  return *out ? OK : NOT_FOUND;
}

#pragma GCC visibility push(default)
extern "C" {

CUresult cuInit(unsigned) {
  int code = machine().start();
  return started = code == OK, result(code);
}
CUresult cuGetErrorString(CUresult code, const char **text) { return *text = error_text(code), result(OK); }
CUresult cuDriverGetVersion(int *version) { return *version = machine().version(), result(OK); }
CUresult cuDeviceGetCount(int *count) { return AFTER_INIT((*count = machine().count(), OK)); }
CUresult cuDeviceGet(CUdevice *device, int index) { return *device = index, AFTER_INIT(machine().has(index) ? OK : INVALID_DEVICE); }
CUresult cuDeviceGetName(char *name, int length, CUdevice device) { return snprintf(name, length, "%s", machine().name(device).c_str()), AFTER_INIT(OK); }
CUresult cuDeviceGetPCIBusId(char *text, int length, CUdevice device) { return AFTER_INIT(machine().pci(text, length, device)); }
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) { return *bytes = machine().bytes(device), AFTER_INIT(OK); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) { return AFTER_INIT(machine().attribute(value, which, device)); }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return *context = CUcontext(size_t(device + 1)), AFTER_INIT(OK); }
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice) { return AFTER_INIT(OK); }
CUresult cuCtxSetCurrent(CUcontext context) { return current_device = int(size_t(context)) - 1, AFTER_INIT(OK); }

CUresult cuModuleLoadDataEx(CUmodule *module, const void *text, unsigned, CUjit_option *, void **) { return IN_CONTEXT(load(module, (const char *)text)); }
CUresult cuModuleUnload(CUmodule module) { return delete (Module *)module, IN_CONTEXT(OK); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) { return IN_CONTEXT(find(function, (Module *)module, name)); }

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) { return IN_CONTEXT(memory(free, total)); }
CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t bytes) { return IN_CONTEXT(allocate((void **)out, bytes, DEVICE_KIND)); }
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t bytes, unsigned flags) {
  return IN_CONTEXT(flags == CU_MEM_ATTACH_GLOBAL ? allocate((void **)out, bytes, MANAGED_KIND) : INVALID_VALUE);
}
CUresult cuMemAllocHost_v2(void **out, size_t bytes) { return IN_CONTEXT(allocate(out, bytes, PINNED_KIND)); }
CUresult cuMemFree_v2(CUdeviceptr start) { return IN_CONTEXT(release((void *)start, false)); }
CUresult cuMemFreeHost(void *start) { return IN_CONTEXT(release(start, true)); }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return IN_CONTEXT(emu::copy((void *)to, (void *)from, bytes, (Stream *)stream));
}

CUresult cuStreamCreate(CUstream *stream, unsigned) { return IN_CONTEXT((*stream = CUstream(new_stream()), OK)); }
CUresult cuStreamDestroy_v2(CUstream stream) { return delete (Stream *)stream, IN_CONTEXT(OK); }
CUresult cuStreamSynchronize(CUstream stream) { return IN_CONTEXT(synchronize((Stream *)stream)); }

CUresult cuLaunchKernel(CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned rows, unsigned layers,
                        unsigned shared, CUstream stream, void **arguments, void **extra) {
  if (rows != 1 || layers != 1 || shared || extra) return result(INVALID_VALUE);
  return IN_CONTEXT(launch({(const Kernel *)kernel, dim3(x, y, z), threads, arguments[0]}, (Stream *)stream));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction kernel, void **arguments, void **extra) {
  if (c->blockDimY != 1 || c->blockDimZ != 1 || c->sharedMemBytes || extra || c->numAttrs != 1 ||
      c->attrs->id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION || c->attrs->value.programmaticStreamSerializationAllowed != 1) {
    return result(INVALID_VALUE);
  }
  dim3 blocks(c->gridDimX, c->gridDimY, c->gridDimZ);
  return IN_CONTEXT(launch({(const Kernel *)kernel, blocks, c->blockDimX, arguments[0], true}, (Stream *)c->hStream));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode) { return IN_CONTEXT(begin_capture((Stream *)stream)); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) { return IN_CONTEXT(end_capture((Stream *)stream, (Work **)graph)); }
CUresult cuGraphDestroy(CUgraph graph) { return delete (Work *)graph, result(OK); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long) {
  return IN_CONTEXT((*out = CUgraphExec(new Work(*(Work *)graph)), OK));
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { return IN_CONTEXT(replay((Work *)graph, (Stream *)stream)); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return delete (Work *)graph, result(OK); }

} // extern "C"
#pragma GCC visibility pop
