// A stand-in for libvulkan.so.1. It passes all calls to the real loader at REAL_LOADER, and
// makes its software device look like the GPU of a Ryzen at 0000:01:00.0. Variables:
//
//   STANDIN_OWN_HEAP, STANDIN_HOST_HEAP   the sizes of its two heaps
//   STANDIN_LOST                          a file: once it exists, the device is lost
//   STANDIN_BAD_MATRICES                  a pipeline with cooperative matrices crashes the process
//
// It needs no headers: the offsets are those of vulkan_core.h on 64-bit systems.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <unistd.h>

typedef void *(*LookUp)(void *, const char *);
static void *instance;

static void *real(const char *name) {
  static LookUp look_up = (LookUp)dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
  return look_up(instance, name);
}

template <class... Arguments> static int pass(const char *name, Arguments... arguments) { return ((int (*)(Arguments...))real(name))(arguments...); }
template <class T> static T &field(void *structure, int offset) { return *(T *)((char *)structure + offset); }

static void *chained(void *structure, int type) {
  while (structure && field<int>(structure, 0) != type) structure = field<void *>(structure, 8);
  return structure;
}

static void GetPhysicalDeviceProperties2(void *gpu, void *properties) {
  pass("vkGetPhysicalDeviceProperties2", gpu, properties);
  field<int>(properties, 24) = 0x1002, field<int>(properties, 32) = 1;
  strcpy(&field<char>(properties, 36), "Stand-in Radeon");
  if (void *dots = chained(properties, 1000280001)) field<int>(dots, 36) = 1;
  if (void *bus = chained(properties, 1000212000)) field<int>(bus, 20) = 1;
}

static int EnumerateDeviceExtensionProperties(void *gpu, const char *layer, uint32_t *count, char (*extensions)[260]) {
  int result = pass("vkEnumerateDeviceExtensionProperties", gpu, layer, count, extensions);
  if (extensions) strcpy(extensions[0], "VK_EXT_pci_bus_info");
  return result;
}

static int64_t used[2];
static std::map<void *, std::pair<int, int64_t>> allocations;

static int64_t heap_size(int heap) {
  const char *text = getenv(heap == 0 ? "STANDIN_OWN_HEAP" : "STANDIN_HOST_HEAP");
  return text ? atoll(text) : 1 << 30;
}

// Memory type n is in heap n, and only the second is visible to the host.
static void GetPhysicalDeviceMemoryProperties2(void *, void *memory) {
  field<int>(memory, 16) = field<int>(memory, 276) = 2;
  for (int n = 0; n < 2; n++) {
    field<int>(memory, 20 + 8 * n) = n == 0 ? 1 : 14, field<int>(memory, 24 + 8 * n) = n;
    field<int64_t>(memory, 280 + 16 * n) = heap_size(n), field<int>(memory, 288 + 16 * n) = n == 0;
    if (void *budget = chained(memory, 1000237000)) field<int64_t>(budget, 16 + 8 * n) = heap_size(n), field<int64_t>(budget, 144 + 8 * n) = used[n];
  }
}

static void GetBufferMemoryRequirements(void *device, void *buffer, void *needs) {
  pass("vkGetBufferMemoryRequirements", device, buffer, needs);
  field<int>(needs, 16) = 3;
}

static int AllocateMemory(void *device, void *info, void *allocator, void **memory) {
  int heap = field<int>(info, 24);
  int64_t bytes = field<int64_t>(info, 16);
  if (used[heap] + bytes > heap_size(heap)) return -2;
  field<int>(info, 24) = 0;
  int result = pass("vkAllocateMemory", device, info, allocator, memory);
  if (result == 0) used[heap] += bytes, allocations[*memory] = {heap, bytes};
  return result;
}

static void FreeMemory(void *device, void *memory, void *allocator) {
  used[allocations[memory].first] -= allocations[memory].second;
  allocations.erase(memory);
  pass("vkFreeMemory", device, memory, allocator);
}

static int WaitForFences(void *device, uint32_t count, void *fences, uint32_t all, uint64_t timeout) {
  int result = pass("vkWaitForFences", device, count, fences, all, timeout);
  return getenv("STANDIN_LOST") && access(getenv("STANDIN_LOST"), F_OK) == 0 ? -4 : result;
}

static int CreateShaderModule(void *device, void *info, void *allocator, void **module) {
  const char extension[] = "SPV_KHR_cooperative_matrix";
  if (getenv("STANDIN_BAD_MATRICES") && memmem(field<void *>(info, 32), field<size_t>(info, 24), extension, sizeof extension)) abort();
  return pass("vkCreateShaderModule", device, info, allocator, module);
}

extern "C" void *vkGetInstanceProcAddr(void *of, const char *name) {
  if (of) instance = of;
#define OWN(function) \
  if (strcmp(name, "vk" #function) == 0) return (void *)function;
  OWN(GetPhysicalDeviceProperties2) OWN(EnumerateDeviceExtensionProperties) OWN(GetPhysicalDeviceMemoryProperties2)
  OWN(GetBufferMemoryRequirements) OWN(AllocateMemory) OWN(FreeMemory) OWN(WaitForFences) OWN(CreateShaderModule)
  return real(name);
}
