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
# it is unpacked in a folder, and the system's packages stay as they are.
unpack_rocm() {
	local root=$1 state=$1/apt package
	rm -rf "$root"
	mkdir -p "$state"/{lists,archives}/partial "$root/bin"
	touch "$state/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main" >"$state/sources.list"
	local apt=(apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
		-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=/dev/null -o "APT::Sandbox::User=$(id -un)")
	"${apt[@]}" update
	"${apt[@]}" install -y --download-only --no-install-recommends hipcc libamdhip64-dev dash
	for package in "$state"/archives/*.deb; do
		dpkg-deb -x "$package" "$root"
	done
	rm -rf "$state"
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
