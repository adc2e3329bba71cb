// The make-believe GPUs behind the stand-in runtime and the stand-in libcuda:
// their number and kind, and their faults, all read from the environment as
// internal/testkit/standin describes.
#pragma once
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <string>
#include <vector>

#define EMULATOR_EXPORT extern "C" __attribute__((visibility("default")))

// The runtime looks for this, so that nobody is given an emulator by accident.
EMULATOR_EXPORT const char *mk_emulated() { return "mkbundle-emulated"; }

namespace emu {

// CUDA's runtime, its driver and HIP agree on these numbers.
enum Code {
  OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_FUNCTION = 98, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201,
  NO_BINARY = 209, INVALID_PTX = 218, UNSUPPORTED_PTX_VERSION = 222, INVALID_HANDLE = 400, NOT_FOUND = 500,
  LAUNCH_FAILED = 719, NOT_SUPPORTED = 801, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901,
};

static const char *error_text(int code) {
  switch (code) {
  case INVALID_VALUE: return "invalid argument";
  case OUT_OF_MEMORY: return "out of memory";
  case INVALID_FUNCTION: return "invalid device function";
  case NO_DEVICE: return "no device is detected";
  case INVALID_CONTEXT: return "invalid device context";
  case NO_BINARY: return "no kernel image is available for execution on the device";
  case INVALID_PTX: return "a PTX JIT compilation failed";
  case UNSUPPORTED_PTX_VERSION: return "the provided PTX was compiled with an unsupported toolchain";
  case LAUNCH_FAILED: return "unspecified launch failure";
  case NOT_SUPPORTED: return "operation not supported";
  case CAPTURE_UNSUPPORTED: return "operation not permitted when stream is capturing";
  default: return "stand-in error";
  }
}

static std::string setting(const char *name, const char *otherwise = "") {
  const char *value = getenv(name);
  return value && *value ? value : otherwise;
}

static long long number(const char *name, long long otherwise) {
  return setting(name).empty() ? otherwise : atoll(getenv(name));
}

// entry returns item i of a list with commas, or its last item.
static std::string entry(std::string list, int i) {
  for (; i > 0 && list.find(',') != list.npos; i--) list.erase(0, list.find(',') + 1);
  return list.substr(0, list.find(','));
}

__attribute__((format(printf, 1, 2))) static void record(const char *format, ...) {
  // Opened once, since a server gives up opening files when it has loaded.
  static int log = open(setting("STANDIN_LOG").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (log < 0) return;
  va_list values;
  va_start(values, format);
  vdprintf(log, format, values);
  va_end(values);
}

// misbehave aborts or hangs if STANDIN_FAULT is prefix followed by that word.
static void misbehave(const std::string &prefix) {
  std::string fault = setting("STANDIN_FAULT");
  if (fault == prefix + "abort") abort();
  while (fault == prefix + "hang") sleep(1);
}

// visible_devices returns the physical number of each device that a process sees.
static std::vector<int> visible_devices(bool amd) {
  std::vector<int> devices;
  for (int i = 0; i < number("STANDIN_DEVICES", 1); i++) devices.push_back(i);
  auto filter = [&](const char *name) {
    const char *list = getenv(name);
    if (!list) return false;
    std::vector<int> kept;
    for (char *end;; list = end + 1) {
      size_t index = strtol(list, &end, 10);
      if (end == list || index >= devices.size()) break;
      kept.push_back(devices[index]);
      if (*end != ',') break;
    }
    devices = kept;
    return true;
  };
  if (amd) filter("ROCR_VISIBLE_DEVICES");
  if (!amd || !filter("HIP_VISIBLE_DEVICES")) filter("CUDA_VISIBLE_DEVICES");
  return devices;
}

// A Machine is a view of the devices for one vendor.
struct Machine {
  std::string architectures;

  explicit Machine(const std::string &usual) : architectures(setting("STANDIN_ARCH", usual.c_str())) {}
  bool amd() const { return architectures[0] == 'g'; }

  // A driver reads its variables once, when it starts.
  const std::vector<int> &visible() const {
    static std::vector<int> devices = visible_devices(amd());
    return devices;
  }
  int count() const { return visible().size(); }
  bool has(int device) const { return device >= 0 && device < count(); }
  int physical(int device) const { return has(device) ? visible()[device] : 0; }

  std::string architecture(int device) const { return entry(architectures, physical(device)); }
  long long trait(const char *name, const char *otherwise, int device) const {
    return atoll(entry(setting(name, otherwise), physical(device)).c_str());
  }
  size_t bytes(int device) const { return trait("STANDIN_VRAM", "8589934592", device); }
  int capability(int device = 0) const { return amd() ? 90 : atoi(architecture(device).c_str() + strlen("sm_")); }
  int version() const { return number("STANDIN_DRIVER", amd() ? 60300000 : 13000); }
  std::string name(int device) const { return "Emulated " + architecture(device); }

  int start() const {
    misbehave("init-");
    return number("STANDIN_INIT", count() == 0 ? NO_DEVICE : OK);
  }

  int pci(char *text, int length, int device) const {
    if (!has(device)) return INVALID_DEVICE;
    snprintf(text, length, "0000:%02X:00.0", physical(device) + 1);
    return OK;
  }

  // The attributes have CUDA's numbers.
  int attribute(int *value, int which, int device) const {
    if (!has(device)) return INVALID_DEVICE;
    switch (which) {
    case 16: return *value = number("STANDIN_PROCESSORS", 4), OK;
    case 18: return *value = trait("STANDIN_INTEGRATED", "0", device), OK;
    case 75: return *value = capability(device) / 10, OK;
    case 76: return *value = capability(device) % 10, OK;
    default: return INVALID_VALUE;
    }
  }
};

static Machine machine();

} // namespace emu
