# llvm-mc checks hand-made encodings, and qemu runs the arm64 kernels.
apt_install llvm qemu-user-static
