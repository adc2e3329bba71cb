# shellcheck shell=bash
# lavapipe runs the shaders, under the validation layers. glslang's version is that
# of the committed SPIR-V.
conda_install vulkan mesa-lavapipe=26 glslang=16.6 vulkan-validation-layers=1.4 libvulkan-loader=1.4
mkdir -p "$TOOLS/glslang"
ln -sf "$TOOLS/vulkan/bin/glslang" "$TOOLS/glslang/"
export PATH=$PATH:$TOOLS/glslang

# RADV compiles the shaders for AMD GPUs that are not there, and comes with an older
# lavapipe. They are unpacked in a folder, so that no other program finds them.
unpack_radv() {
	local root=$1
	debian_unpack_by "$root" bookworm-backports download {mesa-vulkan-drivers,mesa-drm-shim,libdrm2,libdrm-amdgpu1}/bookworm-backports
	sed -i "s|\"libvulkan_|\"$root/usr/lib/x86_64-linux-gnu/libvulkan_|" "$root"/usr/share/vulkan/icd.d/*.json
}
apt_install libllvm15 libelf1 libexpat1 libwayland-client0 libx11-xcb1 libxshmfence1 libxcb-{dri3-0,present0,randr0,shm0,sync1,xfixes0}
[ -e "$TOOLS/radv/usr/share/vulkan/icd.d/radeon_icd.json" ] || unpack_radv "$TOOLS/radv"
