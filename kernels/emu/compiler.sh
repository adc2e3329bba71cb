#!/bin/bash
# A stand-in nvcc or hipcc: compiler.sh NAME ARGUMENTS... builds the same sources
# with g++ and the emulator. "compiler.sh libcuda -o FILE" builds the stand-in
# driver. internal/testkit/standin describes the variables that steer it.
set -euo pipefail
export PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C
emu=$(cd "$(dirname "$0")" && pwd)
name=$1
shift
version=${STANDIN_NVCC_VERSION:-13.0}
capabilities="75 80 86 87 89 90 100 120"
[[ $version == 12.* ]] && capabilities="50 52 60 61 70 75 80 86 87 89 90"
capabilities=${STANDIN_CAPABILITIES:-$capabilities}

arguments=("$@") target='' output='' defines=()
while (($#)); do
  case $1 in
  --version | -V)
    if [[ $name == nvcc ]]; then
      printf 'nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release %s, V%s.0\n' "$version" "$version"
    else
      echo 'HIP version: 6.3.0-0'
    fi
    exit
    ;;
  --list-gpu-arch) exec printf 'compute_%s\n' $capabilities ;;
  --list-gpu-code) exec printf 'sm_%s\n' $capabilities ;;
  -arch=* | --offload-arch=*) target+=${target:+,}${1#*=} ;;
  -D*) defines+=("$1") ;;
  -o) output=$2 && shift ;;
  esac
  shift
done

# build MAIN FOLDERS... sets $built to a library, reusing an earlier one of the
# same sources and flags. A lock makes simultaneous tests share one run of g++.
build() {
  local main=$1 key
  shift
  flags+=(-x c++ -std=c++17 -shared -fPIC -fvisibility=hidden -fno-gnu-unique -fno-strict-aliasing -Werror=return-type)
  key=$({ echo "$main ${flags[*]}" && find "$@" -type f | sort | xargs -d '\n' cat; } | sha256sum)
  built=$STANDIN_CACHE/${key:0:32}.so
  mkdir -p "$STANDIN_CACHE"
  (
    flock 9
    [[ -e $built ]] && exec touch "$built"
    find "$STANDIN_CACHE" -type f -mtime +7 -delete
    g++ "${flags[@]}" -I "$emu" -I . "$emu/$main" -o "$built.partial" -ldl 9>&-
    mv "$built.partial" "$built"
  ) 9>"$built.lock"
}

if [[ $name == libcuda ]]; then
  flags=(-O1 "-Wl,-soname,libcuda.so.1")
  build libcuda.cu "$emu"
  exec cp "$built" "$output"
fi

[[ -z ${STANDIN_LOG:-} ]] || echo "compile $name $target ${arguments[*]}" >>"$STANDIN_LOG"
sleep "${STANDIN_COMPILE_SECONDS:-0}"
case ${STANDIN_COMPILER:-} in
fail) echo "cuda/library.cu(1): error: the stand-in $name was told to fail" >&2 && exit 1 ;;
hang) exec sleep 3600 ;;
esac

if [[ ,$target, == *,${STANDIN_UNKNOWN_TARGET:-none},* ]]; then
  echo "clang: error: invalid target ID '$STANDIN_UNKNOWN_TARGET'" >&2 && exit 1
fi

# Fibers switch stacks, which the red zone and stack protector do not expect.
flags=(-O2 -mavx2 -mfma -mf16c -mno-red-zone -fno-stack-protector -fno-math-errno "${defines[@]}")
[[ -z ${STANDIN_SANITIZE:-} ]] || flags+=(-O1 "-fsanitize=alignment,bounds" -fno-sanitize-recover=all)
# A library of several targets runs the first one's code on all of them.
case ${target%%,*} in
gfx9*) flags+=(-D__HIP__ -DWARP=64) ;;
gfx1010) flags+=(-D__HIP__ -DWARP=32) ;;
gfx11*) flags+=(-D__HIP__ -DWARP=32 -D__gfx1100__) ;;
gfx12*) flags+=(-D__HIP__ -DWARP=32 -D__gfx1200__) ;;
gfx*) flags+=(-D__HIP__ -DWARP=32 -D__gfx1030__) ;;
*)
  capability=${target#*_}
  if [[ " $capabilities " != *" $capability "* ]]; then
    echo "nvcc fatal   : Unsupported gpu architecture 'compute_$capability'" >&2
    exit 1
  fi
  flags+=(-DWARP=32 -D__CUDA_ARCH__=$((capability >= 90 ? 900 : capability >= 80 ? 800 : capability >= 75 ? 750 : 610)))
  ;;
esac
folders=("$emu" cuda)
[[ $target != gfx* ]] || folders+=(hip)
build module.cu "${folders[@]}"

if [[ $target == compute_* ]]; then
  {
    printf '// emulated by %s\n.version 8.4\n.target sm_%s\n.address_size 64\n' "$built" "$capability"
    grep -o 'X([a-z_0-9]*)' cuda/kernels.cu | sed 's/^X(\(.*\))$/.visible .entry \1()/'
  } >"$output"
else
  dashes=----------------------------------------
  sed "s/standin-target=$dashes/standin-target=$target${dashes:${#target}}/" "$built" >"$output"
fi
