// Memory, streams and graphs of the make-believe GPUs, stricter than real ones.
//
// An allocation starts as NaN and ends at a guard page. A copy must stay inside
// one allocation of the stream's device, or pinned memory. Work runs as late as
// it may, when the stream is synchronized. A capture freezes each launch's
// argument, and is ruined by allocating or synchronizing.
#pragma once
#include <sys/mman.h>

#include <functional>
#include <map>
#include <mutex>

#include "grid.h"
#include "machine.h"

namespace emu {

enum Kind { DEVICE_KIND, MANAGED_KIND, PINNED_KIND };
struct Allocation { size_t bytes; int device; Kind kind; };

typedef std::vector<std::function<int()>> Work;
struct Stream {
  int device;
  Work queued, captured;
  bool ruined;
  int error; // as on a GPU, a kernel's failure never goes away
};

constexpr size_t PAGE = 4096;
static std::mutex lock;
static std::map<const char *, Allocation> allocations;
static thread_local int current_device = -1;
static thread_local Stream *capturing;

static size_t round_up(size_t n, size_t to) { return (n + to - 1) / to * to; }

static bool ruins_capture() { return capturing && (capturing->ruined = true); }

static size_t used_bytes() {
  size_t used = 0;
  for (auto &[start, a] : allocations) used += a.device == current_device && a.kind == DEVICE_KIND ? a.bytes : 0;
  return used;
}

static int memory(size_t *free, size_t *total) {
  std::lock_guard held(lock);
  *total = machine().bytes(current_device);
  *free = number("STANDIN_FREE", *total - used_bytes());
  return OK;
}

static int allocate(void **out, size_t bytes, Kind kind) {
  std::lock_guard held(lock);
  if (ruins_capture()) return CAPTURE_UNSUPPORTED;
  if (bytes == 0) return INVALID_VALUE;
  int code = OK;
  if (kind == MANAGED_KIND && !number("STANDIN_MANAGED", 1)) code = NOT_SUPPORTED;
  if (kind == DEVICE_KIND && used_bytes() + bytes > machine().bytes(current_device)) code = OUT_OF_MEMORY;
  size_t inner = round_up(bytes, PAGE);
  void *start = code ? nullptr : mmap(nullptr, inner + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) code = OUT_OF_MEMORY;
  const char *kinds[] = {"device", "managed", "pinned"};
  record("alloc %d %s %zu %s\n", machine().physical(current_device), kinds[kind], bytes, code ? "refused" : "ok");
  if (code) return code;
  char *first = (char *)start + PAGE;
  mprotect(first, inner, PROT_READ | PROT_WRITE);
  // A large cache is mostly never touched, and need not take the host's memory.
  if (inner <= 16 << 20) memset(first, 0xff, inner);
  *out = first + inner - round_up(bytes, 16);
  allocations[(char *)*out] = {bytes, current_device, kind};
  return OK;
}

static int release(void *start, bool pinned) {
  std::lock_guard held(lock);
  if (ruins_capture()) return CAPTURE_UNSUPPORTED;
  auto found = allocations.find((char *)start);
  if (found == allocations.end() || (found->second.kind == PINNED_KIND) != pinned) return INVALID_VALUE;
  munmap((char *)start - size_t(start) % PAGE - PAGE, round_up(found->second.bytes, PAGE) + 2 * PAGE);
  allocations.erase(found);
  return OK;
}

static bool reachable(const void *start, size_t bytes) {
  std::lock_guard held(lock);
  auto after = allocations.upper_bound((const char *)start);
  if (after == allocations.begin()) return false;
  auto &[first, a] = *--after;
  return (const char *)start + bytes <= first + a.bytes && a.device == current_device;
}

static Stream *new_stream() { return record("stream\n"), new Stream{current_device}; }

static int enqueue(Stream *stream, std::function<int()> work) {
  if (stream->device != current_device) return INVALID_HANDLE;
  (capturing == stream ? stream->captured : stream->queued).push_back(std::move(work));
  return stream->error;
}

static int synchronize(Stream *stream) {
  if (ruins_capture()) return CAPTURE_UNSUPPORTED;
  std::lock_guard held(lock);
  for (auto &work : stream->queued) stream->error = stream->error ? stream->error : work();
  stream->queued.clear();
  return stream->error;
}

static int copy(void *to, const void *from, size_t bytes, Stream *stream) {
  if (!reachable(to, bytes) || !reachable(from, bytes)) return INVALID_VALUE;
  return enqueue(stream, [=] { return memcpy(to, from, bytes), OK; });
}

static int launch(Grid grid, Stream *stream) {
  misbehave("");
  dim3 n = grid.blocks;
  if (n.x == 0 || n.y == 0 || n.z == 0 || n.y > 65535 || n.z > 65535) return INVALID_VALUE;
  if (grid.overlap && setting("STANDIN_REFUSE") == "overlap") return NOT_SUPPORTED;
  std::string fault = setting("STANDIN_FAULT");
  grid.miscompute = fault == "wrong" || (grid.overlap && fault == "overlap-wrong");
  std::string argument((const char *)grid.argument, grid.kernel->argument_bytes);
  return enqueue(stream, [=]() mutable {
    grid.argument = argument.data();
    return grid.kernel->run(grid) ? OK : LAUNCH_FAILED;
  });
}

static int begin_capture(Stream *stream) {
  if (capturing || setting("STANDIN_REFUSE") == "graphs") return NOT_SUPPORTED;
  if (setting("STANDIN_REFUSE") == "graph-memory") return OUT_OF_MEMORY;
  capturing = stream, stream->ruined = false;
  stream->captured.clear();
  return OK;
}

static int end_capture(Stream *stream, Work **graph) {
  if (capturing != stream) return INVALID_VALUE;
  capturing = nullptr;
  if (stream->ruined) return CAPTURE_INVALIDATED;
  record("graph %zu\n", stream->captured.size());
  *graph = new Work(std::move(stream->captured));
  return OK;
}

static int replay(const Work *graph, Stream *stream) {
  return enqueue(stream, [=] {
    for (auto &work : *graph) {
      if (int code = work()) return code;
    }
    return int(OK);
  });
}

} // namespace emu
