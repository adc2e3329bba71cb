# shellcheck shell=bash
# g++ builds the emulator, and the rest check that the kernels compile for real
# GPUs. The two nvccs stay off PATH, so that only the tests that ask for one get it.
apt_install g++ hipcc clang-19 lld-19
conda_install cuda12 cuda-nvcc-impl=12.4
conda_install cuda13 cuda-nvcc-impl=13.0
