# shellcheck shell=bash
# g++ builds the emulator, and the rest check that the kernels compile for real
# GPUs. Only Debian's hipcc is on PATH; the tests find the others under $TOOLS.
apt_install g++ hipcc
conda_install cuda12 cuda-nvcc-impl=12.4
conda_install cuda13 cuda-nvcc-impl=13.0
conda_install nvdisasm cuda-nvdisasm=13.0
# The ptxas of driver 535.
conda_install cuda535 cuda-nvcc-tools=12.2

# A current ROCm comes from Debian unstable. It needs that release's C library, so
# it is unpacked in a folder.
unpack_rocm() {
	local root=$1
	debian_unpack "$root" sid hipcc libamdhip64-dev dash
	mkdir -p "$root/bin"
	# bin/run runs a program in a mount namespace whose /usr is the unpacked one.
	cat >"$root/bin/run" <<-'END'
		#!/bin/sh
		exec unshare --map-root-user --mount sh -c 'mount --bind "$0/../usr" /usr && PATH=/usr/bin exec "$@"' "${0%/*}" "$@"
	END
	cat >"$root/bin/hipcc" <<-'END'
		#!/bin/sh
		exec "${0%/*}/run" hipcc "$@"
	END
	chmod +x "$root"/bin/*
}
[ -x "$TOOLS/rocm/bin/hipcc" ] || unpack_rocm "$TOOLS/rocm"
