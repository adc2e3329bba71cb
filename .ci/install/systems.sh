# shellcheck shell=bash
# Other systems to run bundles on: arm64, Windows, and a root with musl and BusyBox.
# MinGW's linker builds a DLL that Go needs and Debian's Wine lacks. nginx balances replicas.
apt_install qemu-user-static wine64 binutils-mingw-w64-x86-64 musl busybox-static nginx-light openssl gcc
