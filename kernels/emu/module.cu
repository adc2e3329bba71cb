// What the stand-in compiler builds: the unchanged library, and a table that
// lets the emulator call its kernels. The stand-in libcuda loads it too.
#include "cuda/library.cu"

namespace emu {

template <class Argument> static Argument argument_of(void (*)(Argument));

template <auto function> static constexpr Kernel describe_kernel(const char *name) {
  using Argument = decltype(argument_of(function));
  return {name, (const void *)function, sizeof(Argument), [](const void *a) { function(*(const Argument *)a); }, run_grid};
}

#define DESCRIBE_KERNEL(kernel) describe_kernel<::kernel>(#kernel),
static const Kernel kernels[] = {EACH_KERNEL(DESCRIBE_KERNEL)};

static const Kernel *kernel_at(const void *address) {
  for (const Kernel &kernel : kernels) {
    if (kernel.address == address) return &kernel;
  }
  return nullptr;
}

} // namespace emu

EMULATOR_EXPORT const emu::Kernel *emulated_kernel(const char *name) { return emu::kernel_at(mk_kernel(name)); }
