// A kernel and a launch of it: all that the stand-in drivers know of the fibers.
#pragma once
#include <stddef.h>

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

namespace emu {

struct Grid;

struct Kernel {
  const char *name;
  const void *address;
  size_t argument_bytes;
  void (*call)(const void *argument);
  bool (*run)(const Grid &);
};

struct Grid {
  const Kernel *kernel;
  dim3 blocks;
  unsigned threads;
  const void *argument;
  bool overlap;
  bool miscompute; // STANDIN_FAULT=wrong
};

} // namespace emu
