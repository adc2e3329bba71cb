# llvm-mc checks hand-made encodings, and qemu runs the arm64 kernels.
apt_install llvm qemu-user-static

# Bochs runs the x86 kernels that this CPU cannot. Debian 13's is the first with AVX-VNNI.
if [ ! -e "$TOOLS/bochs/emulate" ]; then
	debian_unpack "$TOOLS/bochs" trixie bochs bochs-term bochsbios vgabios ncurses-base \
		linux-image-cloud-amd64 busybox-static isolinux syslinux-common xorriso
fi
install .ci/bochs "$TOOLS/bochs/emulate"
