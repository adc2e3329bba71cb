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

# debian_unpack FOLDER RELEASE PACKAGE...: unpacks another release's packages, with all
# that they need, in FOLDER. The system's packages stay as they are.
debian_unpack() {
	debian_unpack_by "$1" "$2" install -y --download-only --no-install-recommends "${@:3}"
}

# debian_unpack_by FOLDER RELEASE ARGUMENT...: unpacks whatever that apt-get command downloads.
debian_unpack_by() {
	local root=$1 state=$1/apt release=$2 package
	shift 2
	rm -rf "$root"
	mkdir -p "$state"/{lists,archives}/partial
	touch "$state/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $release main" >"$state/sources.list"
	local apt=(apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
		-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=/dev/null -o "APT::Sandbox::User=$(id -un)")
	"${apt[@]}" update
	(cd "$state/archives" && "${apt[@]}" "$@")
	for package in "$state"/archives/*.deb; do
		dpkg-deb -x "$package" "$root"
	done
	rm -rf "$state"
}
