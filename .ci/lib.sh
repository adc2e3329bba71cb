# Helpers for .ci/install/*.sh. Each does nothing when its work is already done.

export TOOLS=${MKBUNDLE_TOOLS:-$HOME/.cache/mkbundle-ci}
export MKBUNDLE_TOOLS=$TOOLS
mkdir -p "$TOOLS"

# apt_install PACKAGE...
apt_install() {
	local package missing=() sudo=()
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	[ "$(id -u)" = 0 ] || sudo=(sudo)
	"${sudo[@]}" apt-get update -qq
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_install NAME SPEC...: installs conda-forge packages in $TOOLS/NAME.
conda_install() {
	local prefix=$TOOLS/$1
	shift
	[ "$(cat "$prefix/.specs" 2>/dev/null)" != "$*" ] || return 0
	command -v micromamba >/dev/null || { echo "micromamba is needed to install $*" >&2; return 1; }
	rm -rf "$prefix"
	micromamba create -q -y -p "$prefix" -c conda-forge "$@"
	echo "$*" >"$prefix/.specs"
}
