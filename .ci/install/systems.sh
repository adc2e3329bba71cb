# shellcheck shell=bash
# Other systems to run bundles on: arm64, Windows, and a root with musl and BusyBox.
# nginx balances replicas, OpenSSL checks signatures, gcc builds with cgo, and GNU time reads peak memory.
apt_install qemu-user-static wine64 binutils-mingw-w64-x86-64 musl busybox-static nginx-light openssl gcc time

# Every Go program asks bcryptprimitives.dll for random bytes, and Wine 8 lacks it.
# This one forwards the call to its older equal.
wine_dll=$TOOLS/wine/drive_c/windows/system32/bcryptprimitives.dll
if [ ! -f "$wine_dll" ]; then
	WINEPREFIX=$TOOLS/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' /usr/lib/wine/wine64 wineboot --init >/dev/null 2>&1
	printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n' >"$TOOLS/wine/exports.def"
	x86_64-w64-mingw32-as -o "$TOOLS/wine/empty.o" </dev/null
	x86_64-w64-mingw32-ld --shared -e 0 "$TOOLS/wine/empty.o" "$TOOLS/wine/exports.def" -o "$wine_dll"
fi
